"""Measures torchmatrix itself. Run it with `nox -s benchmark`."""

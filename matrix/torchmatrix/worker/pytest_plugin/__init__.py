"""Runs a project's tests under real pytest, with our clock in place of pytest-benchmark's."""

"""The ways to time a case. Each is a timing mode, listed in `registry.py`."""

"""Runs inside a column's environment: the standard library and torch only, on Python 3.8 or newer."""

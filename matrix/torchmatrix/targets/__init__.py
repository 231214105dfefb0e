"""Turns what the user typed into cases. Each kind of target is a source, listed in `sources.py`."""

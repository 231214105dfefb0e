"""Drives workers. `run`, `bisect`, `explain` and `audit` all measure through `session.Session`."""

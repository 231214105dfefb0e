"""Sentences and tables, built once for every format."""

"""Finds where a case spends its time, and records its calls so that they can be made again."""

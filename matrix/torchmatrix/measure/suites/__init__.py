"""Runs a suite's ordinary tests, which share one session of pytest's in each column and are never timed."""

"""Measures. A job hands the scheduler a stage, which plays rounds on the pool's workers and writes them to the log."""

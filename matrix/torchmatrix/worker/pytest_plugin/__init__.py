"""Runs a project's tests under real pytest, one timed with our clock, or a whole suite untimed."""

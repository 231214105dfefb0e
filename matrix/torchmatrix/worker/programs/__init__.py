"""Listens to the steps and timers of a program, which runs unchanged."""

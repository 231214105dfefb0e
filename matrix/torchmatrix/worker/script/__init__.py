"""Listens to the timers of a user's script or notebook, which runs unchanged."""

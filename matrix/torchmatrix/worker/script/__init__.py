"""Runs a user's script or notebook unchanged, and listens to its timers."""

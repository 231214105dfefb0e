"""Derives edits that may help from what the two releases say. Only a trial decides whether one is kept."""

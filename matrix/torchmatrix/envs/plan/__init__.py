"""Turns specs and axes into columns with recipes. Nothing here installs."""

"""Reads stored runs and presents them. It never measures."""

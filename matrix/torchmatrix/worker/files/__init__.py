"""Keeps what a program writes under the working folder from the user's own files."""

"""Reads and edits the user's files with LibCST, and writes the patch. Nothing is run here."""

"""The column as a worker finds it: its device, its settings and its memory."""

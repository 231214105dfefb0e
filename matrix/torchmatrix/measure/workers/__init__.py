"""Worker processes, and the messages that drive them."""

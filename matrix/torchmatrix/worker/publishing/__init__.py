"""Keeps the user's code from publishing through the experiment trackers that we know, and to the Hugging Face Hub."""

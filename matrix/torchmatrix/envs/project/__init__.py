"""The user's own project: what it says of itself, where its dependencies come from, and its files at a commit."""

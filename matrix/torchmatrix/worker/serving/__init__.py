"""A parent and its children: how they start, are protected, and take tasks."""

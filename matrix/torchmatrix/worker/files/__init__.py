"""Keeps the user's code from changing the user's files.

The kernel refuses every write outside a short list (`mounts`, `landlock`, `seccomp`). Other writes succeed in private:
in a mounted layer where that is allowed (`overlay`), and otherwise in a mirror (`mirror`, `redirect`, `natives`).
"""

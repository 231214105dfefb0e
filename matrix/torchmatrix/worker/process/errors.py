"""The ways in which our own code ends a task."""

from __future__ import annotations


class Skip(BaseException):
    """The case means nothing in this column."""


class Misuse(Exception):
    """A mistake that its message explains in full."""

    place: tuple[str, int] | None = None  # the file and line, where the traceback does not show them

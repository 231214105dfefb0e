"""The ways in which our own code ends a task."""


class Skip(BaseException):
    """The case means nothing in this column."""


class Misuse(Exception):
    """A mistake that its message explains in full."""

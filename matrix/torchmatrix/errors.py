"""Errors that a user can act on. Only `cli/` turns them into messages and exit statuses."""


class TorchmatrixError(Exception):
    """Says what failed, with the value, the next step and the log's path where there is one."""

    exit_status = 3


class InputError(TorchmatrixError):
    """A flag, file, spec or run folder that cannot be used as given."""

    exit_status = 2


class BuildError(TorchmatrixError):
    """An environment that could not be made ready. It costs only its own columns."""

"""What is found of a pair's failures."""

from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix.model.answers import NewWarning
from torchmatrix.model.records import Ended


class Runs(NamedTuple):
    before: Ended | None  # how the base fails, if it does
    after: Ended | None
    warnings: Sequence[NewWarning] = ()
    hides: bool = False  # `after` is not the error that a bisection follows
    went_on: bool = False  # its later code was run too, with its loops cut short


def is_same_error(one: Ended, other: Ended) -> bool:
    """Return whether two errors have the same type and line. Their words change from release to release."""
    return len({(each.status, each.error_type, each.file, each.line) for each in (one, other)}) == 1

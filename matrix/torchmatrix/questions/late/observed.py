"""What is stored of a program's late code, and how it is read back as a pair of first runs."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from torchmatrix.model.answers import SavedFile
from torchmatrix.model.records import MAIN, Checked, Ended
from torchmatrix.questions.base import Pair

LATE = "late"  # in place of a question's name, in the log
Place = tuple[str, int]


class Use(Struct, frozen=True, array_like=True):
    """A name of torch's in a statement that was not run, and that nothing guards."""

    file: str
    statement: int
    line: int
    name: str
    keywords: tuple[str, ...] = ()


class Covered(Struct, frozen=True, omit_defaults=True):
    """The statements that use torch, in one process."""

    run: tuple[Place, ...] = ()
    not_run: tuple[Place, ...] = ()
    uses: tuple[Use, ...] = ()
    saves: bool = False


class Side(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One column's pass."""

    checked: Checked
    ended: Ended | None = None
    covered: Covered = Covered()
    path: str = ""  # a digest of where its loops were cut
    calls: int = 0  # of models, backward passes and optimizers
    step: int = 0  # that the whole run would have reached there
    loaded: tuple[str, ...] = ()


class Pass(Struct, frozen=True, kw_only=True, omit_defaults=True):
    sides: tuple[Side, Side]
    fails_in: str = ""  # the column that fails where the other does not, in every try
    is_apart: bool = False  # one fails in every try, at a line that the other does not run
    has_drifted: bool = False  # training parted the columns, as rounding or other draws do
    evaluations: int = 0  # calls of a model that were compared on the baseline's weights
    is_suspect: bool = False  # the results may differ, and are to be compared layer by layer

    @property
    def is_alike(self) -> bool:
        """Whether both columns took the same path, equally far."""
        return len({(each.path, each.calls, bool(each.ended), each.checked.stopped) for each in self.sides}) == 1

    @property
    def failure(self) -> Ended | None:
        return next((each.ended for each in self.sides if each.checked.column == self.fails_in), None)


class Removed(Struct, frozen=True):
    use: Use
    keyword: str = ""


class Late(Struct, frozen=True, kw_only=True, omit_defaults=True):
    short: Pass | None = None  # only where the first runs were stopped
    resumed: Pass | None = None  # from the baseline's files, where the program reads them
    evaluates_whole: bool = False  # the baseline has failed where loops that train nothing were cut too
    removed: tuple[Removed, ...] = ()
    files: tuple[SavedFile, ...] = ()


def late_of(pair: Pair) -> Late | None:
    return msgspec.convert(pair.log.observed.get((LATE, *pair.key)), Late | None)


def closer_key(question: str, pair: Pair) -> tuple[str, str, str, str]:
    """Return the key of what a question's own further processes showed of the late code."""
    return f"{LATE} {question}", *pair.key


def first_covered(pair: Pair, column: str) -> Covered | None:
    stored: Any = pair.check(column).watched.get(LATE)
    return msgspec.convert(stored, Covered) if stored else None


def as_pair(pair: Pair, sides: Sequence[Side]) -> Pair:
    """Return a pair whose first runs are these."""
    log = copy.copy(pair.log)
    log.checks = {(pair.case.id, each.checked.column): each.checked for each in sides}
    log.ended = {(MAIN, pair.case.id, each.ended.column): each.ended for each in sides if each.ended}
    return pair._replace(log=log, case=replace(pair.case, steps="all"))

"""What is stored and found of one test in two columns."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from torchmatrix.model.answers import NewWarning
from torchmatrix.model.cases import Case
from torchmatrix.model.groups import GroupKind
from torchmatrix.model.outputs import OutputChange
from torchmatrix.model.records import Ended
from torchmatrix.model.suites import ModuleCall, Outcome

Doubt = Literal["other inputs", "draws", "other calls", "unreadable", "varies", "sensitive"]


class Again(Protocol):
    def __call__(
        self, cases: Sequence[Case], column: str, number: int, modules: str = "", is_narrow: bool = True
    ) -> dict[str, Outcome]:
        """Run tests in a new session. Each `number` has its own random numbers, and 0 those of the first run."""


class Tried(Struct, frozen=True, omit_defaults=True):
    """How a test ended in each of its runs: with an error's type and place, or with none."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    needs_others: bool = False  # by itself it ends otherwise, so the runs are those of the whole suite
    warnings: tuple[NewWarning, ...] = ()


class Tested(NamedTuple):
    kind: GroupKind | None  # None where it passes in both columns
    before: Ended | None  # of its first run
    after: Ended | None
    tried: Tried


class Changed(Struct, frozen=True):
    call: ModuleCall
    change: OutputChange
    error: float | None = None  # the largest, relative to the values


class Compared(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of a test's calls of modules."""

    agree: int = 0
    made: int = 0
    is_exact: bool = False
    changed: Changed | None = None
    doubt: Doubt | None = None
    doubted: str = ""  # the module's class

"""States what a timing mode must do. Nothing outside a mode asks what kind a case is."""

import abc
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Round, Sample, Timing
from torchmatrix.model.results import Kind
from torchmatrix.portable.messages import Profile, Task

_FEWEST_TURNS, _TURNS_S = 4, 10


class LookOrder(NamedTuple):
    """The first run of a case in some columns, the baseline first."""

    workers: Workers
    case: Case
    columns: Sequence[str]
    sharing: Sharing = Sharing.NOTHING
    timing: Timing | None = None  # what other columns have settled
    options: Task = {}  # noqa: RUF012  (what the questions watch)
    steps: int | None = None  # a program is followed so far, where that is known
    is_first: bool = True
    is_brief: bool = False  # nothing is timed or watched, so it need only find the program's steps
    on_start: Callable[[str, bool], None] = lambda column, fails: None  # a program is under way there, or has ended


class Seen(NamedTuple):
    checked: Checked
    reply: Mapping[str, Any]
    stamps_s: Sequence[float]  # when each step or call ended, on the clock of the watchers


class Looked(NamedTuple):
    seen: dict[str, Seen]  # also of a column that failed, as far as it came
    ended: dict[str, CellEnded]
    timing: Timing | None


class RoundOrder(NamedTuple):
    """One round to play."""

    workers: Workers
    case: Case
    columns: Sequence[str]
    earlier: Sequence[Round]  # this case's rounds in this stage so far
    sharing: Sharing
    threshold: float
    timing: Timing
    with_parts: bool = True  # also those that take time of their own, as phases do


class Played(NamedTuple):
    samples: dict[str, Sample]
    ended: dict[str, CellEnded]
    paired: bool = True


class ProfileOrder(NamedTuple):
    """One process in each column under a profiler. The columns take turns, so that their profiles are paired."""

    workers: Workers
    case: Case
    columns: Sequence[str]
    timing: Timing
    options: Mapping[str, Any]  # of worker.watchers.profile
    calls: int  # or steps, in a turn
    turns: int
    traces: Mapping[str, str] = {}  # by column: where to save the first turn

    def numbered_turns(self) -> Iterator[int]:
        """Yield the turns from 1, and fewer where they take long."""
        deadline = time.monotonic() + _TURNS_S
        return itertools.takewhile(
            lambda at: at <= _FEWEST_TURNS or time.monotonic() < deadline, range(1, self.turns + 1)
        )


class TimingMode(abc.ABC):
    """Knows how a round of one kind of case is played, and what parts it yields."""

    name: str
    kind: Kind  # as results show it
    runs_program = False  # a whole program, which takes arguments
    times_imports = False  # importing torch is a part, so the parents start one after the other
    is_steady = False  # every call is like the one before
    is_cut_short = False  # the case runs too long to be run whole
    sharing = Sharing.NOTHING  # the most that its rounds can do with

    @abc.abstractmethod
    def look(self, order: LookOrder) -> Looked:
        """Run the case untimed, and settle how it is timed.

        That also compiles the bytecode of whatever it imports, which would otherwise slow the first round.
        """

    def opening(self, workers: Workers, columns: Sequence[str], timing: Timing) -> Task | None:
        """Return the task that a round gives its first children, if they may begin it ahead of the round."""
        return None

    @abc.abstractmethod
    def play(self, order: RoundOrder) -> Played:
        """Play one round."""

    @abc.abstractmethod
    def profile(self, order: ProfileOrder) -> dict[str, Profile]:
        """Return each column's profile. Raises CellEnded."""

    def may_clash(self, ended: CellEnded) -> bool:
        """Return whether a failure might go away with fewer processes alive beside it."""
        return ended.lacks_memory

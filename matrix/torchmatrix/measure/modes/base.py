"""States what a timing mode must do. Nothing outside a mode asks what kind a case is."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.outputs import compare_leaves
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Round, Sample, StepPlan, Timing
from torchmatrix.model.results import Kind
from torchmatrix.portable.messages import Check, Profile, Task


class RoundOrder(NamedTuple):
    """One round to play."""

    workers: Workers
    case: Case
    columns: Sequence[str]
    earlier: Sequence[Round]  # this case's rounds in this stage so far
    sharing: Sharing
    threshold: float
    timing: Timing


class Played(NamedTuple):
    samples: dict[str, Sample]
    ended: dict[str, CellEnded]
    paired: bool = True


class Inspected(NamedTuple):
    checked: Checked
    kind: Kind  # of the mode that suits what the case turned out to be
    steps: StepPlan | None = None


class TimingMode(abc.ABC):
    """Knows how a round of one kind of case is played, and what parts it yields."""

    kind: Kind
    titles: Mapping[str, str]  # by part
    runs_program = False  # a whole program, which takes arguments and pays for importing torch
    is_steady = False  # every call is like the one before
    sharing = Sharing.NOTHING  # the most that its rounds can do with

    def timing(self, case: Case, steps: StepPlan | None = None) -> Timing:
        return Timing(case=case.id, kind=self.kind, titles=dict(self.titles), steps=steps)

    def repeat(self, workers: Workers, case: Case, first: Checked) -> Checked:
        """Run the case once more in a column, and return its check with what that shows. Raises CellEnded."""
        second = self.inspect(workers, case, first.column, Sharing.NOTHING, None).checked
        return replace(first, repeatable=compare_leaves(first.leaves, second.leaves)[0] != "different")

    @abc.abstractmethod
    def inspect(self, workers: Workers, case: Case, column: str, sharing: Sharing, timing: Timing | None) -> Inspected:
        """Run the case once, untimed. `timing` is what other columns have settled. Raises CellEnded.

        That also compiles the bytecode of whatever it imports, which would otherwise slow the first round.
        """

    @abc.abstractmethod
    def play(self, order: RoundOrder) -> Played:
        """Play one round."""

    @abc.abstractmethod
    def profile(self, workers: Workers, case: Case, column: str, options: Task, timing: Timing) -> Profile:
        """Run the case once under a profiler. Raises CellEnded."""

    def may_clash(self, ended: CellEnded) -> bool:
        """Return whether a failure might go away with fewer processes alive beside it."""
        return ended.lacks_memory


class CallableMode(TimingMode):
    """A mode for cases that set themselves up and hand over what is to be timed."""

    def inspect(self, workers: Workers, case: Case, column: str, sharing: Sharing, timing: Timing | None) -> Inspected:
        reply = workers.ask_once(column, {"do": "check"}, Check, case, sharing)
        checked = msgspec.convert({**reply, "case": case.id, "column": column}, Checked)
        return Inspected(checked, "sequence" if reply["is_sequence"] else "steady")

    def profile(self, workers: Workers, case: Case, column: str, options: Task, timing: Timing) -> Profile:
        return workers.ask_once(column, {**options, "do": "profile"}, Profile, case)

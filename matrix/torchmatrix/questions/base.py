"""States what a question must do. The gate, the reports and `bisect` read answers, whatever the question."""

import abc
import bisect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from torchmatrix.analysis.pair import Pair as Pair
from torchmatrix.model import units
from torchmatrix.model.answers import Evidence, Status
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Gap
from torchmatrix.portable.messages import Task

Facts = TypeVar("Facts")


class Unchecked(NamedTuple):
    """Why a question has no answer. `wording.py` has each reason's sentence."""

    why: Literal[
        "not asked",
        "too old",
        "column failed",
        "skipped",
        "budget",
        "not reached",
        "fails",
        "no round",
        "platform",
        "gaps",
    ]
    column: str = ""


class Finding(NamedTuple, Generic[Facts]):
    """What a question derives from a pair's observations. It holds no sentence."""

    status: Status
    facts: Facts | Unchecked  # the question's own, from which its summary is made
    is_worse: bool = False
    trips: tuple[str, ...] = ()
    blocks: tuple[str, ...] | None = None  # by default, all of its question's words where it is unchecked
    adds: Mapping[str, Sequence[Struct]] = {}  # to the lists of results.json, by their names
    accepted: str = ""
    size: float | None = None  # of the change, as a ratio, where it has one
    evidence: Evidence = Evidence()
    is_undecided: bool = False  # unchecked, though it has an estimate
    is_unused: bool = False  # same, since the case does nothing that the question is about
    gaps: Sequence[Gap] = ()  # that leave it unchecked
    late: Any = None  # what a program's late code adds, as `late/findings.py` has it


class Reproducer(NamedTuple):
    text: str
    shows: str  # the rest of a sentence that begins with its file's name


class Watched(NamedTuple):
    """One further process."""

    reply: Mapping[str, Any]
    stamps_s: Sequence[float]
    error: str = ""


class Processes(Protocol):
    """Live processes of a program, by their roles. Each runs from its turn until its reply."""

    def send(self, role: str, turn: Mapping[str, Any]) -> None: ...

    def reply(self, role: str, has_stalled: Callable[[], bool] = bool) -> Mapping[str, Any]:
        """Wait for the reply, and ask now and then whether to give up.

        That of a process which has failed has `error`, `done`, `lacks_memory` and `has_stalled`.
        """


class Lab(Protocol):
    """Runs the further processes that a question needs."""

    device: str  # its kind

    def watch(self, case: Case, column: str, options: Task, steps: int | None = None) -> Watched:
        """Run a case in a process of its own, a program for so many steps or as its rounds do."""

    def together(self, case: Case, roles: Mapping[str, tuple[str, Task]]) -> AbstractContextManager[Processes]:
        """Start a program once for each role, in the role's column and with its options."""

    def may_start_at_once(self, case: Case, columns: Sequence[str]) -> bool:
        """Return whether a process in each may go through the whole start-up side by side, and not only the imports."""

    def exchange(self) -> AbstractContextManager[str]:
        """Give a folder through which processes may pass tensors."""

    def ask(self, column: str, task: Task) -> Mapping[str, Any]:
        """Do a task that belongs to no case. The reply of one that fails has `error`."""

    def profile(self, case: Case, column: str, options: Mapping[str, Any], calls: int) -> Mapping[str, Any]:
        """Return what a profiler sees of a callable, called so often in each of some turns."""

    def column(self, name: str) -> Column: ...

    def allowance_s(self, wanted_s: float) -> float:
        """Return how long a look may take, which is less where a budget must leave time for the rest."""

    def kept(self, name: str) -> str:
        """Return a path in the run folder, at which a process may leave a file."""

    def tell(self, line: str) -> None: ...


class Question(abc.ABC, Generic[Facts]):
    name: str
    title: str  # beside its answer
    page: str  # of the manual
    got_worse: tuple[str, str]  # what one case does, and what several do
    got_better = "has changed"
    marks = "CHANGED", "changed"  # of an answer that is worse, and of one that is better
    words: tuple[str, ...] = ()  # the values of --fail-on that it serves, besides its name

    def options(self, case: Case) -> Task:
        """Return what to watch in a cell's first run."""
        return {}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        """Return what to store of a first run, as plain data. It is then in `Checked.watched`."""
        return {}

    def gather(self, lab: Lab, pair: Pair) -> Any:
        """Run whatever further processes the answer needs, and return what to store of them."""
        return None

    @abc.abstractmethod
    def find(self, pair: Pair, gathered: Any) -> Finding[Facts]:
        """Derive the finding from what is stored."""

    @abc.abstractmethod
    def summary(self, pair: Pair, facts: Facts) -> str:
        """Word a finding's facts, in whole sentences."""

    def briefly(self, found: Finding[Facts]) -> Finding[Facts]:
        """Return a finding without the long texts that a report shows apart from its summary."""
        return found

    def change(self, ends: Pair, of_ends: Finding[Facts], pair: Pair, found: Finding[Facts]) -> bool | Finding[Facts]:
        """Return whether a pair has the change that a bisection's ends have, or else the finding that hides it."""
        return found if found.status == "unchecked" else found.is_worse

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        """Find the place and a remedy for a changed answer, and return them as fields of explain.json.

        `reproducer` is a Reproducer. It and the `experiments` that helped are told after the `answer`.
        """
        return {}


def step_at(stamps_s: Sequence[float], at_s: float) -> int:
    """Return the step in which a moment lies, counting from 1."""
    return bisect.bisect_left(stamps_s, at_s) + 1


def place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file else "no line of yours"


def over_steps(pair: Pair, steps: int) -> str:
    return f"over {units.count(steps, pair.step_word)}" if steps else "over the whole run"

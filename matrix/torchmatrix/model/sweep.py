"""sweep.json: what a sweep found."""

from typing import Literal

from msgspec import Struct

from torchmatrix.model import FORMAT
from torchmatrix.model.results import Verdict

FindingKind = Literal["slower", "result", "fails"]


class SweepFinding(Struct, frozen=True, kw_only=True):
    """A case that new processes have shown to be worse in one column than in the one before."""

    case: str
    operator: str
    good: str
    bad: str
    kind: FindingKind = "slower"
    ratio: float | None = None  # this and the next three are for `slower` alone
    low: float | None = None
    high: float | None = None
    base_s: float | None = None
    fixed_in: str | None = None  # the first later column in which it was measured to be gone
    note: str = ""  # how the result differs, or the error
    accepted: str = ""  # the configured reason why it does not trip the gate
    set_up: str = ""
    statement: str = ""


class Trouble(Struct, frozen=True):
    """A crash or a hang that is no finding, since it did not repeat or the column before has no time either."""

    case: str
    column: str
    message: str


class Total(Struct, frozen=True, kw_only=True):
    """A program's calls in one column, each as often as a step makes it, against the first column."""

    column: str
    seconds: float
    verdict: Verdict | None = None  # None for the first column itself
    ratio: float | None = None
    low: float | None = None
    high: float | None = None


class Sweep(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    screened: int  # the cases that two neighbouring columns both ran
    findings: tuple[SweepFinding, ...]  # the worst first
    pairs: tuple[tuple[str, str], ...] = ()  # neighbouring columns, without those that failed
    operators: dict[str, tuple[int, ...]] = {}  # how many of its cases each pair screened
    lacking: int = 0  # cases that no two neighbours both have
    unreached: int = 0  # cases that have not been screened in all columns yet
    suspects: int = 0  # this and the next count a case once for each pair of columns
    undecided: int = 0
    troubles: tuple[Trouble, ...] = ()
    like: str = ""  # the program whose calls are the cases
    totals: tuple[Total, ...] = ()
    in_totals: int = 0  # the calls that every column ran
    selection: tuple[str, ...] = ()  # the flags that chose the cases
    options: tuple[str, ...] = ()  # the flags that `run -c` needs to measure a case the same way

"""bisect.json, explain.json and audit.json, and a run's findings as a whole."""

import math
from typing import Any, Literal

from msgspec import Struct

from torchmatrix.model import FORMAT
from torchmatrix.model.answers import TIME, Curves, Divergence
from torchmatrix.model.fix import Fix
from torchmatrix.model.results import Results, Verdict
from torchmatrix.model.sweep import Sweep

Outcome = Literal["found", "range", "gradual", "no-change", "inconclusive"]
Sought = str  # one of model.answers.SOUGHT


class Step(Struct, frozen=True, kw_only=True):
    good: str
    bad: str
    ratio: float | None
    low: float | None
    high: float | None  # None after a timeout: the ratio is then a lower bound
    share: float | None = None  # of the whole change, on a log scale; 1.0 is all of it
    between: tuple[str, ...] = ()  # releases inside the step that could not be told apart: it is then a range
    case: str = ""
    fixed_in: str | None = None  # the first later release that was tried and in which the slowdown is gone
    still_in: tuple[str, ...] = ()  # the later releases that were tried and still have it
    left_out: tuple[str, ...] = ()  # the releases inside the step that --among did not name


class Probe(Struct, frozen=True, kw_only=True):
    """A release's level relative to the good end, chained through paired ratios."""

    version: str
    order: int  # when it was probed, from 0; the ends come first
    ratio: float | None = None  # None: it could not be measured. For `result`: 1 as the good end, 2 once changed
    low: float | None = None
    high: float | None = None
    message: str = ""


class CaseBisection(Struct, frozen=True, kw_only=True):
    case: str
    part: str
    outcome: Outcome
    answer: str  # one or two whole sentences
    headline: str = ""  # the first of them
    steps: tuple[Step, ...] = ()
    whole: Step | None = None  # the two ends against each other
    probes: tuple[Probe, ...] = ()  # by version
    has_sizes: bool = True  # without them, a ratio above 1 only says that the change is there

    @property
    def largest_first(self) -> list[Step]:
        return sorted(self.steps, key=lambda step: -abs(math.log(step.ratio or 1)))


class Bisection(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    outcome: Outcome  # with several cases, the most definite of theirs
    steps: tuple[Step, ...]  # by version
    probed: tuple[str, ...]
    sought: Sought = "slowdown"
    candidates: tuple[str, ...] = ()  # the whole release axis, ends included
    cases: tuple[CaseBisection, ...] = ()


class Operator(Struct, frozen=True, kw_only=True):
    """Self time a call of the case, for an operator, a GPU kernel or a Python function."""

    name: str
    base_s: float
    column_s: float
    delta_s: float
    base_calls: float = 0  # 0: it appeared
    column_calls: float = 0  # 0: it vanished
    shapes: str = ""
    inside: str = ""  # the outermost operator that calls it
    caller: str = ""  # the nearest
    is_supported: bool = True  # its change is beyond the spread of the paired profiles


class ModuleTime(Struct, frozen=True, kw_only=True):
    """A module without its children, with its backward pass; all modules of a type; or an area such as the loader."""

    name: str  # as in named_modules()
    type: str = ""
    base_s: float
    column_s: float
    delta_s: float
    is_blamed: bool = False  # it carries a good share of the gap, beyond the profiles' noise
    is_supported: bool = True


class LineTime(Struct, frozen=True, kw_only=True):
    """A line of the user's own code, with the libraries that it calls and its backward pass."""

    file: str
    line: int
    text: str = ""
    base_s: float
    column_s: float
    delta_s: float
    is_blamed: bool = False
    is_supported: bool = True


class ModuleMemory(Struct, frozen=True, kw_only=True):
    """What a module, without its children, has made of all that is alive at the peak; or one kind of tensor."""

    name: str
    type: str = ""
    base_bytes: int
    column_bytes: int


class LineMemory(Struct, frozen=True, kw_only=True):
    file: str
    line: int
    text: str = ""
    base_bytes: int
    column_bytes: int


class Call(Struct, frozen=True, kw_only=True):
    """A call of torch's public API, replayed. Times are for all such calls in one step, or one call of the case."""

    operator: str
    inputs: str
    count: float
    module: str
    base_s: float
    column_s: float
    delta_s: float
    base_count: float = 0
    file: str = ""  # this and the next say where the user's code first makes it
    line: int = 0


class Reduced(Struct, frozen=True, kw_only=True):
    """reproducer.py, measured in both columns."""

    ratio: float
    low: float | None
    high: float | None
    share: float  # of the whole gap
    operator: str = ""


class Difference(Struct, frozen=True):
    name: str
    base: str
    column: str


class Experiment(Struct, frozen=True, kw_only=True):
    name: str  # "without oneDNN"
    how: str  # what a user types to get it
    effect: Literal["closes", "narrows", "stays", "inconclusive", "failed"]  # on the gap
    summary: str  # a whole sentence
    ratio: float | None = None  # the gap with the setting on both sides
    low: float | None = None
    high: float | None = None
    workaround: bool = False  # measured: the setting makes the slow column faster
    gain: float | None = None  # the slow column with the setting over the same column without
    package: str = ""  # the one that was put back to the base's version
    tests: str = ""  # the difference between the columns whose part it measures
    on_reproducer: bool = False  # it was tried there, and not on the case
    statements: tuple[str, ...] = ()  # that put it in place, in a program that has imported torch
    default: tuple[str, str, Any] | None = None  # or else a function as `module:name`, its argument, and the value
    question: str = ""  # whose change it was to undo

    @property
    def has_helped(self) -> bool:
        return self.effect in ("closes", "narrows")


class Explanation(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    operators: tuple[Operator, ...]  # the largest change first
    case: str = ""
    base: str = ""
    column: str = ""
    answer: str = ""  # one to three whole sentences
    headline: str = ""  # the first of them
    verdict: Verdict = "inconclusive"
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    base_s: float | None = None
    column_s: float | None = None
    threads: int | None = None  # of all times here, where other programs left cores for no more
    kernels: tuple[Operator, ...] = ()
    python: tuple[Operator, ...] = ()
    operator_share: float | None = None  # of the gap; the three shares add up to 1
    python_share: float | None = None
    unexplained_share: float | None = None
    differences: tuple[Difference, ...] = ()
    links: dict[str, str] = {}  # label to address
    experiments: tuple[Experiment, ...] = ()
    leads: tuple[str, ...] = ()  # sentences about what was not measured
    traces: tuple[str, ...] = ()  # Chrome traces, relative to the run folder
    modules: tuple[ModuleTime, ...] = ()
    types: tuple[ModuleTime, ...] = ()  # repeated layers, summed
    areas: tuple[ModuleTime, ...] = ()  # such as the loader
    lines: tuple[LineTime, ...] = ()
    calls: tuple[Call, ...] = ()
    reduced: Reduced | None = None
    reproducer: str = ""  # the reduced one, which needs torch alone; or else the whole case as a script
    reproducer_for: str = TIME  # its question
    reproducers: dict[str, str] = {}  # those of further questions
    answers: dict[str, str] = {}  # `answer`, by question
    causes: dict[str, str] = {}  # the same, without what changed and without the workarounds
    untried: tuple[str, ...] = ()  # each with the reason
    divergence: Divergence | None = None
    memory_modules: tuple[ModuleMemory, ...] = ()  # the largest change first; for a leak, bytes a step
    memory_lines: tuple[LineMemory, ...] = ()
    memory_kinds: tuple[ModuleMemory, ...] = ()  # with their last, "the rest", they add up to the peak
    curves: tuple[Curves, ...] = ()
    others: tuple["Explanation", ...] = ()  # further cases or steps of the same run

    @property
    def questions(self) -> list[str]:
        return [*self.answers] or [TIME]


class Region(Struct, frozen=True, kw_only=True):
    """One of a script's timers. Times are the median of one pass through it."""

    start_line: int
    end_line: int
    as_written_s: float
    synchronized_s: float
    misleading: bool
    name: str = ""
    source: str = ""
    as_written_steps_s: tuple[float, ...] = ()
    synchronized_steps_s: tuple[float, ...] = ()


class Finding(Struct, frozen=True, kw_only=True):
    kind: Literal["wrong-lines", "unsynchronized", "queue-fills", "first-call", "tiny-copies", "empty-cache"]
    line: int
    message: str
    fix: str
    file: str = ""


class Audit(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    regions: tuple[Region, ...]
    findings: tuple[Finding, ...] = ()
    script: str = ""
    device: str = "cpu"
    answer: str = ""  # one or two whole sentences


class Quote(Struct, frozen=True, kw_only=True):
    """The statement of the user's in which a finding's line lies."""

    case: str
    file: str
    line: int
    first_line: int
    text: str


class Quotes(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    quotes: tuple[Quote, ...] = ()


class Findings(Struct, frozen=True, kw_only=True):
    """All that a report is made from."""

    name: str  # the run folder's name
    results: Results
    bisection: Bisection | None = None
    explanation: Explanation | None = None
    audit: Audit | None = None
    sweep: Sweep | None = None
    fix: Fix | None = None
    quotes: tuple[Quote, ...] = ()

"""samples.jsonl: what a run appends as it goes, one record a line."""

from typing import Any, Literal

from msgspec import Struct

from torchmatrix.model.cases import Case
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.outputs import OutputChange
from torchmatrix.model.results import TOTAL, Kind, Memory

MAIN = "main"  # the stage of a plain comparison
# screen: every case once. confirm: suspects, many to a process. alone: each in a process of its own.
# later: a later column against the last good one. whole: all of a program's calls, against the baseline.
SweepStage = Literal["screen", "confirm", "alone", "later", "whole"]


class Readings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one process measured of one part."""

    seconds: tuple[float, ...]  # each is set beside the other column's reading of the same place
    steps_s: tuple[float, ...] = ()  # the steps or passes behind them, as far as they are kept
    work: tuple[float, ...] = ()  # of each such step
    is_sum: bool = False  # it grows with the amount of work, and is no time for one piece of it
    adds_up: bool = False  # the readings follow each other, so a rare long one counts in full
    source: str | None = None  # a timer's lines
    passes: int = 0  # through a timer; 0 where they are counted in another one too


class Sample(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One column's share of a round."""

    parts: dict[str, Readings]
    loops: int = 1
    returned_s: float | None = None  # like the cell's `seconds`, until the call returned
    busy_s: float = 0.0  # all of its turns, with set-up
    steps: int = 0  # that it took
    warm_up: int = 0  # so many of those are not steady
    endings: tuple[str, ...] = ()  # where it gave work up, such as "left at line 4"


class Round(Struct, frozen=True, kw_only=True, tag="round"):
    stage: str
    case: str
    kind: Kind
    parents: str  # rounds forked from the same parents share this
    samples: dict[str, Sample]  # by column
    wall_s: float = 0.0  # with its share of starting the parents
    shared: bool = False  # other cases used the same processes
    paired: bool = True  # the columns took turns


class Ended(Struct, frozen=True, kw_only=True, tag="ended"):
    """A cell that is measured no further."""

    stage: str
    case: str
    column: str
    status: Literal["skipped", "failed", "timeout"]
    message: str
    traceback: str = ""
    log: str = ""
    file: str = ""  # the innermost of the user's own, from the case's folder
    line: int = 0
    code: str = ""
    step: int = 0  # so many were done
    process: int | None = None  # where a program has several
    functions: tuple[str, ...] = ()  # that the line names, and those below it; each as `module:name`

    @property
    def error_type(self) -> str:
        """The name before the colon, as Python prints an exception."""
        return self.message.partition(":")[0]


class Leaf(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The summary of one tensor or plain value in a case's output."""

    path: str
    dtype: str
    shape: tuple[int, ...]
    digest: str
    scale: float = 0.0  # the mean magnitude
    nans: int = 0
    infinities: int = 0
    exact: str = ""  # a digest of what rounding cannot change, such as the places of infinities
    values: tuple[float, ...] = ()  # some elements, then the mean, least and greatest of each block
    text: str = ""


class Checked(Struct, frozen=True, kw_only=True, tag="checked"):
    """A cell's first run, which is watched and not timed."""

    case: str
    column: str
    leaves: tuple[Leaf, ...] = ()
    inputs: str = ""  # a digest of all that the callable can reach
    drew_inputs: bool = False  # set-up used torch's generator
    drew: bool = False  # the call used a generator
    unreadable: str = ""
    repeatable: bool | None = None  # whether a second process agreed; asked only where columns differ
    unsynchronized_s: tuple[float, ...] = ()  # a sequence's steps on a device with a queue
    steps: int = 0  # that a program took, or the calls of a callable
    processes: int = 1  # that called a model
    stopped: bool = False  # the program would have gone on
    is_lost: bool = False  # the process crashed or hung, so that only its steps are known
    seconds: float | None = None  # that all of those took, while they were watched
    step_s: float | None = None  # the mean of the steady ones among them
    longest_s: float | None = None  # among them, the start-up and what follows the last
    has_compiled: bool = False
    shapes: tuple[tuple[int, ...], ...] = ()  # of the largest input in a program's first calls of its model
    written: tuple[str, ...] = ()
    memory: Memory | None = None  # where an earlier release read it in the rounds
    watched: dict[str, Any] = {}  # what each question keeps of what it saw


class Observed(Struct, frozen=True, kw_only=True, tag="observed"):
    """What further processes showed of one question in one pair. The question knows the shape of `found`."""

    question: str
    case: str
    base: str
    column: str
    found: Any = None


class Gap(Struct, frozen=True, kw_only=True, tag="gap"):
    """A patch or a counter that a question needs, and that one of a cell's processes had to do without."""

    question: str
    case: str
    column: str
    name: str
    why: str  # as in portable.names


class StepPlan(Struct, frozen=True, kw_only=True):
    """How a program's steps are found and how many are run, the same in all columns."""

    boundary: str  # named as in portable.names
    stop_at: int | None = None  # None: it runs to its end
    compiles_until: int = 0  # the steps up to this one are not steady


class Timing(Struct, frozen=True, kw_only=True, tag="timing"):
    """How a case is timed in all columns, settled when it first runs."""

    case: str
    kind: Kind
    mode: str = ""  # the timing mode's name
    main: str = TOTAL  # the part that speaks for the case
    beside: tuple[str, ...] | None = None  # the other parts that may speak for it too; None for all
    titles: dict[str, str] = {}
    steps: StepPlan | None = None
    imports_first: bool = False  # a program begins with imports, which the columns may make side by side
    keeps_apart: bool = False  # it failed beside other cases, or left their process changed


class Swept(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="swept"):
    """One round of one of a sweep's cases, in one pair of columns."""

    stage: SweepStage
    case: str
    base: str
    column: str
    parents: str
    base_s: float = 0.0  # a call; 0 where either side has no time
    change: float = 0.0  # the log ratio
    base_error: str = ""
    error: str = ""
    crashed: bool = False  # an error ended its process, or was a hang
    difference: OutputChange | None = None  # between the outputs
    unlike: bool = False  # their shapes differ, so the columns did different work
    wall_s: float = 0.0
    among: int = 0  # the number of suspects that its verdict is corrected for


class Calls(Struct, frozen=True, tag="calls"):
    """The calls that a sweep took from the user's program, and how often a step makes each."""

    cases: tuple[Case, ...]
    counts: tuple[float, ...]


class Described(Struct, frozen=True, tag="column"):
    column: ColumnInfo


class Listed(Struct, frozen=True, tag="cases"):
    """All of the run's cases, before sharding."""

    cases: tuple[Case, ...]


class Loaded(Struct, frozen=True, tag="loaded"):
    """The digests of the user's modules that a case imported, by their path from its folder."""

    case: str
    digests: dict[str, str]


class Notice(Struct, frozen=True, tag="notice"):
    text: str


class Host(Struct, frozen=True, tag="host"):
    """The machine that measured these cases."""

    name: str
    cases: tuple[str, ...]


class Finished(Struct, frozen=True, tag="finished"):
    out_of_budget: bool = False


Record = (
    Round | Ended | Checked | Observed | Timing | Described | Listed | Loaded | Notice | Host | Finished | Swept | Calls
) | Gap

"""samples.jsonl: what a run appends as it goes, one record a line."""

from typing import Literal

from msgspec import Struct

from torchmatrix.model.cases import Case
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.results import Kind

MAIN = "main"  # the stage of a plain comparison
# screen: every case once. confirm: suspects, many to a process. alone: each in a process of its own.
# later: a later column against the last good one. whole: all of a program's calls, against the baseline.
SweepStage = Literal["screen", "confirm", "alone", "later", "whole"]


class Timer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One of a script's own timers, in one process."""

    mean_s: float  # of a pass through it; for timeit, of one execution of the statement
    steps_s: tuple[float, ...] = ()  # empty for timeit, which chooses its own counts
    source: str = ""
    passes: int = 0  # 0 where they are counted in another timer too


class StepTimes(Struct, frozen=True, kw_only=True):
    """A program's steps, in one process."""

    seen: int
    warm_up: int
    stopped: bool
    blocks_s: tuple[float, ...]  # the mean of each run of steady steps, over the same steps in all columns
    curve_s: tuple[float, ...]  # each step as far as they are kept; the first runs from the program's start


class Sample(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One column's share of a round."""

    seconds: tuple[float, ...]  # a call, in each burst; each step; or the whole script
    summed: bool = False  # the readings are steps that differ and add up, not repeats of one thing
    loops: int = 1
    returned_s: float | None = None  # like the cell's `seconds`, until the call returned
    first_s: float | None = None
    import_s: float | None = None
    work: tuple[float, ...] = ()
    phases_s: dict[str, tuple[float, ...]] = {}
    timers: dict[str, Timer] = {}
    memory: dict[str, int] = {}
    busy_s: float = 0.0  # all of its turns, with set-up
    steps: StepTimes | None = None
    left_at: tuple[int, ...] = ()  # the lines at which a script gave up a loop, its main function or itself
    written: tuple[str, ...] = ()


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
    case: str
    column: str
    leaves: tuple[Leaf, ...] = ()
    inputs: str = ""  # a digest of all that the callable can reach
    drew_inputs: bool = False  # set-up used torch's generator
    drew: bool = False  # the call used a generator
    unreadable: str = ""
    repeatable: bool | None = None  # whether a second process agreed; asked only where columns differ
    unsynchronized_s: tuple[float, ...] = ()  # a sequence's steps on a device with a queue
    printed: tuple[str, ...] | None = None  # a script's lines; those that vary within its column are left out


class StepPlan(Struct, frozen=True, kw_only=True):
    """How a program's steps are found and how many are run, the same in all columns."""

    boundary: str  # named as in portable.names
    stop_at: int | None = None  # None: it runs to its end


class Timing(Struct, frozen=True, kw_only=True, tag="timing"):
    """How a case is timed in all columns, settled when it first runs."""

    case: str
    kind: Kind
    titles: dict[str, str] = {}
    steps: StepPlan | None = None
    keeps_apart: bool = False  # it failed beside other cases, or left their process changed
    fixed_looks: bool = False  # its rounds were planned without early verdicts, and keep the verdicts that they got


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
    difference: str = ""  # between the outputs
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


Record = Round | Ended | Checked | Timing | Described | Listed | Loaded | Notice | Host | Finished | Swept | Calls

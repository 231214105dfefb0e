"""results.json: what a run found."""

from typing import Literal

from msgspec import Struct

from torchmatrix.model import FORMAT
from torchmatrix.model.answers import Answer, Compiles, Coverage, Curves, Divergence, NewWarning, SavedFile
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.groups import Group

Verdict = Literal["slower", "faster", "same", "inconclusive"]
Output = Literal["same", "close", "different", "unchecked"]
Status = Literal["ok", "skipped", "failed", "timeout"]
Kind = str  # the name of a timing mode, or `test`

TOTAL = "total"
FIRST = "first"
LATER = "later"
IMPORT = "import"
STEP = "step"
STARTUP = "startup"
P50, P99 = "p50", "p99"  # of a server's requests
# Paid once a process and seen once a round: judged and shown, but they never trip the gate.
STARTUP_PARTS = (FIRST, IMPORT, STARTUP)


class Steps(Struct, frozen=True, kw_only=True):
    """The steps of a program that were measured."""

    boundary: str  # what marks a step, in words
    seen: int
    stopped: bool  # the program would have gone on
    warm_up: int = 1  # the first so many are no part of `step`


class CaseInfo(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind = "steady"
    target: str = ""  # the TARGET that selects it; `-k` with the id narrows that to this case
    doc: str = ""
    source: str = ""
    tags: tuple[str, ...] = ()
    host: str = ""  # the machine that measured it
    threshold: float = 3.0  # percent
    titles: dict[str, str] = {}  # what its parts are called, where that is not their name
    steps: Steps | None = None
    paired: bool = True  # False where the columns could not take turns
    written: tuple[str, ...] = ()  # the files that a script wrote, changed or removed, in its own view of them


class Cliff(Struct, frozen=True):
    """A lasting rise in the cost of a unit of work."""

    step: int  # from 0
    ratio: float


class Part(Struct, frozen=True, kw_only=True):
    """A phase, a script's timer, `later` or `import`, in one cell."""

    name: str
    seconds: float
    source: str = ""  # a timer's lines
    steps_s: tuple[float, ...] = ()  # a timer inside a loop
    cliff: Cliff | None = None


class Memory(Struct, frozen=True, kw_only=True):
    host_bytes: int | None = None  # peak above set-up
    allocated_bytes: int | None = None  # peak on the device
    reserved_bytes: int | None = None
    growth_bytes: int | None = None  # a step, or for a sequence after its last step above its first
    start_bytes: int | None = None  # the peak up to the first step's end, on the device if one is used
    step_bytes: int | None = None  # the same, of the later steps
    mapped_bytes: int | None = None  # the part of the host's peak that is mapped from files
    helpers_bytes: int | None = None  # the part that other processes hold, such as a loader's workers
    outside_bytes: int | None = None  # on the device, outside torch's allocator
    card_bytes: int | None = None
    rise_bytes: int | None = None  # a step, where it grows but not as a leak would


class Queue(Struct, frozen=True, kw_only=True):
    """A sequence timed as a careless script would time it: no synchronization at all."""

    unsynchronized_s: tuple[float, ...]
    fills_at: int | None = None  # an artefact of such timing, never a slowdown


class Cell(Struct, frozen=True, kw_only=True):
    case: str
    column: str
    status: Status
    seconds: float | None = None  # a steady call; a whole sequence or script
    message: str = ""
    cliff: Cliff | None = None
    traceback: str = ""
    log: str = ""  # relative to the run folder
    first_s: float | None = None
    returned_s: float | None = None  # until the call returned, before the device had finished
    bound: Literal["launches", "device"] | None = None
    rounds_s: tuple[float, ...] = ()  # `seconds` in each round
    steps_s: tuple[float, ...] = ()  # a sequence's curve: each step's median
    work: tuple[float, ...] = ()  # each step's amount of work, if the case states it
    parts: tuple[Part, ...] = ()
    memory: Memory | None = None
    queue: Queue | None = None
    notes: tuple[str, ...] = ()  # whole sentences
    cliff_unknown: bool = False  # it has a curve, but too few rounds to look for a cliff in it
    file: str | None = None  # this and the next two say where a failed cell failed
    line: int | None = None
    step: int | None = None  # so many were done
    code: str = ""  # of that line
    process: int | None = None  # that failed, where a program has several


class Comparison(Struct, frozen=True, kw_only=True):
    case: str
    part: str
    base: str
    column: str
    verdict: Verdict  # `slower` and `faster` are always confirmed on new rounds
    ratio: float | None = None  # None before the first round
    low: float | None = None  # None until there are enough rounds for an interval
    high: float | None = None
    output: Output = "unchecked"  # the same for every part of a case
    against: Literal["baseline", "previous", "both"] = "baseline"  # what `base` is to `column`
    rounds: int = 0
    round_ratios: tuple[float, ...] = ()
    note: str = ""  # why it is inconclusive, or that only some calls or processes are hit
    more_s: float | None = None  # about how much more measuring an inconclusive one needs
    output_note: str = ""
    accepted: str = ""  # the configured reason why this regression does not trip the gate
    aside: bool = False  # shown, but another part speaks for the case
    is_eager: bool = False  # only one of the columns runs compiled code, as the note says
    unlike: bool = False  # the columns may have done different work, as the note says

    @property
    def counts(self) -> bool:
        """Whether it may speak for its case, and trip the gate."""
        return not self.aside and self.part not in STARTUP_PARTS


class MemoryChange(Struct, frozen=True, kw_only=True):
    case: str
    base: str
    column: str
    kind: Literal["host", "allocated", "reserved", "growth"]
    base_bytes: int
    column_bytes: int
    verdict: Literal["more", "less", "same", "inconclusive"]
    floor_bytes: int | None = None  # a smaller change counts as the same
    process: int | None = None  # of several, the one that accounts for most of a rise


class Results(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    columns: tuple[ColumnInfo, ...]  # the baseline first
    cells: tuple[Cell, ...]
    comparisons: tuple[Comparison, ...]
    cases: tuple[CaseInfo, ...] = ()
    answers: tuple[Answer, ...] = ()
    new_warnings: tuple[NewWarning, ...] = ()
    divergences: tuple[Divergence, ...] = ()
    compiles: tuple[Compiles, ...] = ()
    memory: tuple[MemoryChange, ...] = ()
    curves: tuple[Curves, ...] = ()
    coverage: tuple[Coverage, ...] = ()
    saved_files: tuple[SavedFile, ...] = ()
    groups: tuple[Group, ...] = ()  # the findings of ordinary tests, by cause
    warnings: tuple[str, ...] = ()  # whole sentences
    job: Literal["run", "bisect", "explain", "fix", "audit", "sweep"] = "run"
    complete: bool = True  # False: interrupted, or shards are missing
    created: str = ""  # ISO 8601, UTC
    version: str = ""  # of torchmatrix
    device: str = "cpu"
    threshold: float = 3.0  # percent
    noise: float | None = None  # the typical spread of a paired ratio between rounds; 0.01 is 1%
    measuring_s: float = 0.0
    options: tuple[str, ...] = ()  # the flags, besides --torch, that a command needs to measure the same way
    specs: tuple[str, ...] = ()  # the value of --torch, resolved

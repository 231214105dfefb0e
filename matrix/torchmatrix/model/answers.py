"""The questions that are asked of an upgrade, and their answers as results.json holds them."""

from typing import Literal

from msgspec import Struct

TIME = "time"
TOLERANCE = "the tolerance"  # the name of a series
# Each has a folder of its name in `questions/`. They are asked in this order.
QUESTIONS = ("failure", "result", "compile", "memory", TIME)
COUNTED = tuple(name for name in QUESTIONS if name != TIME)
SOUGHT = ("slowdown", "speedup", "cliff", *COUNTED)
OFFENCES = ("slower", "changed", "different", "undecided", "warning", *QUESTIONS)

Status = Literal["same", "changed", "unchecked"]
Kind = Literal["value", "nan", "shape", "text", "random"]
Phase = Literal["start", "input", "forward", "backward", "update", "output", "file"]


class Evidence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an answer rests on. Counts that do not apply to its question are left out."""

    steps: int | None = None
    modules: int | None = None  # that were compared
    of_modules: int | None = None  # that were called
    printed_lines: int | None = None
    files: int | None = None
    processes: int | None = None


class Answer(Struct, frozen=True, kw_only=True):
    case: str
    base: str
    column: str
    question: str
    status: Status
    summary: str  # whole sentences
    brief: str = ""  # the same without quoted code and with only the start of a long error, where that is shorter
    is_worse: bool = False  # the change is for the worse, and not a gain
    trips: tuple[str, ...] = ()  # the values of --fail-on that it trips
    blocks: tuple[str, ...] = ()  # those that cannot pass on it, though it does not trip them
    is_asked: bool = True
    is_undecided: bool = False  # unchecked, though it has an estimate
    is_unused: bool = False  # same, since the case does nothing that the question is about
    accepted: str = ""  # the configured reason why it does neither
    evidence: Evidence = Evidence()


class NewWarning(Struct, frozen=True, kw_only=True):
    case: str
    base: str
    column: str
    category: str
    message: str
    file: str | None = None
    line: int | None = None


class Divergence(Struct, frozen=True, kw_only=True):
    """The first place of one kind at which two columns computed differently."""

    case: str = ""
    base: str = ""
    column: str = ""
    kind: Kind
    step: int
    phase: Phase
    process: int | None = None  # 0 is the first; a rank where there are ranks. Of several, a file's is not known
    module: str | None = None
    error: float | None = None  # relative, in the L2 norm
    noise: float | None = None  # the same, between the baseline and itself disturbed by one rounding error
    tolerance: float | None = None
    # Other than all the values: `small channels`, `nan`, `infinite`, `shape`, `dtype`, `index`, `steps` or `line`.
    differs_in: str = ""
    before: str = ""  # the baseline's count, shape, dtype or line
    after: str = ""  # the column's; for `steps`, the column that ends sooner
    parameter: str | None = None
    file: str | None = None
    line: int | None = None
    path: str | None = None  # of the written file, in the phase `file`
    operator: str | None = None
    is_loss: bool = False  # the tensor is the one whose backward() is called
    elements: int = 0  # of the tensor
    call: int = 0  # which call of the layer in its step, from 1; 0 where that is not known
    detail: str = ""


class SourceLine(Struct, frozen=True, kw_only=True):
    file: str
    line: int


class Coverage(Struct, frozen=True, kw_only=True):
    """The statements that use torch, in the user's files that a program loaded. Each counts as its first line."""

    case: str
    column: str
    lines: int
    lines_run: int
    not_run: tuple[SourceLine, ...] = ()
    is_cut_short: bool = False  # its long loops were


class SavedFile(Struct, frozen=True, kw_only=True):
    """A file that one column saved, as another column finds it."""

    case: str
    path: str
    written_by: str
    read_by: str
    status: Status
    error: str = ""
    file: str | None = None  # this and the next say where it is saved, or where resuming from it fails
    line: int | None = None


class GraphBreak(Struct, frozen=True, kw_only=True):
    file: str | None
    line: int | None
    reason: str


class Recompile(Struct, frozen=True, kw_only=True):
    file: str | None
    line: int | None
    guard: str
    count: int


class Compiles(Struct, frozen=True, kw_only=True):
    case: str = ""
    column: str = ""
    graphs: int
    gave_up: bool = False
    cold_s: float | None = None
    warm_s: float | None = None
    breaks: tuple[GraphBreak, ...] = ()
    recompiles: tuple[Recompile, ...] = ()
    eager_frames: int = 0  # that Dynamo was asked for and left as they are
    skipped_cuda_graphs: int | None = 0  # None where the release does not count them
    kernels: int = 0  # that Inductor generated
    phases_s: dict[str, float] = {}  # of the cold time
    by_process: tuple[tuple[int, int, int], ...] = ()  # where there are several: each one's number, graphs and breaks
    last_step: int = 0  # in which something was compiled
    steps: int = 0


class Curves(Struct, frozen=True, kw_only=True):
    """What a chart behind an answer draws."""

    case: str
    question: str
    title: str
    unit: Literal["bytes", "number"]
    series: dict[str, tuple[float, ...]]
    along: str = "step"
    last: int = 0  # the place of the last value along that axis, where values were left out
    labels: tuple[str, ...] = ()  # of the places, where they have names

    @property
    def has_errors(self) -> bool:
        """Whether its first series is of relative errors, and its second of their tolerances."""
        return TOLERANCE in self.series

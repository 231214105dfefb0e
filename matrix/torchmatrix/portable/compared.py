"""What the controller orders for one step of a comparison, and what the leader and the follower report of it."""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict

from torchmatrix.portable.messages import RecordedCall

PROGRAM = "(program)"  # in place of a layer's name: the code outside all modules
# What a tensor is to the module that its key names.
STATE, ARGUMENT, OUTPUT, LOSS = "state", "argument", "output", "loss"
INTO, OUT_OF, GRADIENT, CHANGE = "gradient of the output", "gradient of the input", "gradient", "change"
DRAWN_FROM = "drawn from"  # such as the probabilities of a random choice
SMALL_CHANNELS = "small channels"  # of a tensor in 16 bits, which the rounding of its large ones would hide
TRAINING = "(training)"  # in place of a class: a backward pass or an update
BACKWARD, UPDATE = "(backward)", "(update)"  # in place of a layer's name: backward(), and an optimizer's step
HEARTBEAT = "heartbeat"  # a file in the folder, which both processes touch while they compare
LED = "led"  # another, which is there once the leader has ended its first turn
PHASES = ("start", "input", "forward", "backward", "update", "output", "file")
_JOINT = "\t"
_COARSE = 1e-4  # a dtype that rounds by more has 16 bits or fewer
# In 16 bits a kernel sums in float32 and rounds once. In float32 the order of a sum and the approximation of exp count.
_COARSE_ROUNDINGS, _FINE_ROUNDINGS = 2, 160
_SKETCH_ERROR = 1e-12  # of the estimate itself, which is made in float64


def is_coarse(rounding: float) -> bool:
    return rounding > _COARSE


def least_tolerance(rounding: float) -> float:
    """Return the relative error that is always put down to rounding. Whole numbers have no rounding, and get none."""
    roundings = _COARSE_ROUNDINGS if is_coarse(rounding) else _FINE_ROUNDINGS
    return max(roundings * rounding, _SKETCH_ERROR) if rounding else 0.0


def update_of(layer: str) -> str:
    """Name a layer's update. It and the layer's two passes, which go by the layer's name, are sampled apart."""
    return f"{layer}{_JOINT}update"


def layer_of(part: str) -> str:
    return part.partition(_JOINT)[0]


class Key(NamedTuple):
    """Names one tensor of a step."""

    phase: str
    role: str
    module: str
    item: str  # the name of a parameter or an argument, or the place in the output
    call: str = ""  # tells the calls of one module apart
    channels: str = ""  # SMALL_CHANNELS, or all of them
    process: str = ""  # its name, which the controller fills in

    @property
    def text(self) -> str:
        return _JOINT.join(self)


class Measured(NamedTuple):
    """How far one of the follower's tensors is from the leader's."""

    key: Key
    part: str  # what computed it: a layer, a layer's update, or PROGRAM
    error: float  # relative, in the L2 norm
    least: float  # tolerance
    norm: float
    size: int  # in elements
    on_equal_inputs: bool
    may_jump: bool = False  # a gradient whose forward pass was not exact, so that a ReLU inside may have flipped
    odd: str = ""  # `nan`, `infinite`, `shape` or `dtype`, where that differs. The next two are then each side's
    before: str = ""
    after: str = ""
    is_tie: bool | None = None  # whether another index had nearly the same score, where that is known
    of_small_channels: tuple[float, float] | None = None  # their own error and least tolerance

    def split(self) -> list[Measured]:
        """Return the whole tensor, and its small channels as a tensor of their own."""
        if not self.of_small_channels:
            return [self]
        error, least = self.of_small_channels
        return [self, self._replace(key=self.key._replace(channels=SMALL_CHANNELS), error=error, least=least)]


class StepOrder(TypedDict):
    step: int
    file: str  # in the folder
    sample: list[str] | None  # the parts that are given the leader's tensors in this step; None for all
    limit_bytes: int  # of those tensors
    most_bytes: int  # of all that is written, with random numbers


class Draw(TypedDict):
    operator: str
    module: str | None
    phase: str
    file: str
    line: int


class CallCompared(TypedDict, total=False):
    key: str
    operator: str
    module: str | None
    file: str
    line: int
    phase: str
    error: float | None  # None: the leader made no such call
    input_error: float
    rounding: float
    is_finite: bool
    from_float64: float | None
    call: RecordedCall


class StepCompared(TypedDict, total=False):
    measured: list[Measured]  # in the order of the step
    needs_bytes: dict[str, int]  # the leader's: what it takes to give each part equal inputs
    written_bytes: int
    is_partial: bool  # the leader's: some tensor was left out
    overflows: bool  # a float16 gradient is not finite
    random: list[Draw]  # that came out differently from the same state of the generator
    unmatched: list[Draw]  # whose numbers could not be taken over
    in_threads: dict[str, tuple[int, int]]  # by class: how many calls other threads made, and how many were compared
    unreadable: list[str]  # the models that return something whose values cannot be read
    losses: list[tuple[float, float]]  # the leader's, and the follower's
    drew: bool
    has_helpers: bool
    is_pooled: bool  # the process's calls are paired by their inputs
    trains_in_thread: bool  # another thread than the main one is followed step by step
    races: bool  # it has got its own copy of weights that it shared with other processes
    coarse: int  # how many of the switches are on that make float32 less precise
    peak_bytes: int  # that the process has allocated on the GPU
    calls: list[CallCompared]  # inside a suspect
    places: dict[str, tuple[str, int]]  # the user's line that first calls each layer, BACKWARD and UPDATE
    entered: tuple[str, int, str]  # the user's line that reached the suspect, and what it called
    options: list[dict[str, Any]]  # the numbers in each group of a suspect optimizer, such as its learning rate

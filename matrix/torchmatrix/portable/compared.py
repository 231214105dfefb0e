"""What a follower reports of one step that it has compared with the leader's."""

from __future__ import annotations

from typing import NamedTuple, TypedDict

from torchmatrix.portable.messages import RecordedCall

# What a tensor is. A module's gradients are those of its output, of its input and of its parameters.
STATE, INPUT, OUTPUT, LOSS = "state", "input", "output", "loss"
INTO, OUT_OF, GRADIENT, CHANGE = "gradient of the output", "gradient of the input", "gradient", "change"
_JOINT = "\t"


class Key(NamedTuple):
    """Names one tensor of a step."""

    phase: str
    role: str
    module: str
    item: str  # a parameter's name, or the place among the module's inputs or outputs
    call: str = ""  # tells the calls of one module apart

    @property
    def text(self) -> str:
        return _JOINT.join(self)

    @classmethod
    def of(cls, text: str) -> Key:
        return cls(*text.split(_JOINT))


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
    errors: dict[str, float]  # relative, by key, in the order of the step
    roundings: dict[str, float]  # of each key's dtype
    odd: list[tuple[str, str, str]]  # a key, `nan` or `shape`, and how
    random: list[Draw]  # that came out differently from the same state of the generator
    unmatched: list[Draw]  # whose numbers could not be taken over
    ties: list[tuple[str, bool]]  # the key of a changed choice, and whether it was a near tie
    losses: list[tuple[float, float]]  # the leader's, and the follower's
    crossed_zero: bool  # some activation has another sign, which a ReLU turns into another gradient
    drew: bool
    has_helpers: bool
    coarse: int  # how many of the switches are on that make float32 less precise
    calls: list[CallCompared]  # inside a suspect
    entered: tuple[str, int, str]  # the user's line that reached the suspect, and what it called

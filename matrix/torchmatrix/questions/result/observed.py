"""What is stored of the comparison of a program's results."""

from typing import Literal

from msgspec import Struct

from torchmatrix.model.answers import Curves, Divergence


class Limit(Struct, frozen=True, omit_defaults=True):
    """Something that was not compared, or was let pass. `wording.py` has each kind's sentence."""

    kind: Literal[
        # These leave the answer unchecked.
        "fails at once",
        "failed",
        "stalled",
        "noise failed",
        "unshared draws",
        "unshared draws of ranks",
        "unshared draws of workers",
        "uncovered",
        "threads",
        "trains in a thread",
        "unreadable",
        "processes",
        "nothing to compare",
        "nan in some runs",
        "unkept lines",
        "unread files",
        "shared files",
        # These go with any answer.
        "sampled",
        "some threads",
        "races",
        "ties",
        "jump",
        "inputs vary",
        "lines vary",
        "files vary",
        "later lines",
        "nan in both",
        "worded",  # by an earlier release, which stored sentences
    ]
    names: tuple[str, ...] = ()
    count: int = 0
    of: int = 0
    step: int = 0
    error: float = 0.0
    text: str = ""  # an error's own words


class Compared(Struct, kw_only=True, omit_defaults=True):
    steps: int = 0
    tensors: int = 0
    lines: int = 0
    files: int | None = None
    layers: int | None = None  # that were compared
    of_layers: int | None = None
    processes: int = 1
    has_backward: bool = False
    is_exact: bool = False
    closest: tuple[float, float] | None = None  # the error that came nearest to its tolerance, and that tolerance
    divergences: list[Divergence] = []
    gaps: list[Limit] = []  # any of them leaves the answer unchecked
    limits: list[Limit] = []
    shares_draws: bool = False
    is_apart: bool = False  # the two processes did not fit in memory together
    peak_bytes: int = 0  # on the GPU, of the larger process
    is_nan_by_chance: bool = False  # one that a first run printed later on does not follow the column
    curves: list[Curves] = []

"""What a measuring command was asked to do, after flags and file are joined."""

from fnmatch import fnmatchcase

from msgspec import Struct, field

from torchmatrix.model.columns import Sources
from torchmatrix.model.findings import Sought

DEFAULT_SPECS = ("1.13.0", "2.4.0")


class Accepted(Struct, frozen=True, kw_only=True):
    """A known regression that must not trip the gate."""

    case: str
    reason: str
    column: str = "*"
    up_to: float | None = None  # a ratio; beyond it the gate trips again


class Slurm(Struct, frozen=True, kw_only=True):
    shards: int = 4
    partition: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    time_s: float = 3600
    exclusive: bool = False


class Settings(Struct, frozen=True, kw_only=True):
    targets: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    all: bool = False
    args: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    torch: tuple[str, ...] = ()
    vary: tuple[str, ...] = ()
    sources: Sources = field(default_factory=Sources)
    repeat: str | None = None

    devices: tuple[str, ...] = ("auto",)
    threads: int | None = None
    timeout_s: float = 300
    budget_s: float | None = None
    memory_cap_bytes: int | None = None

    threshold: float = 3.0
    thresholds: dict[str, float] = {}
    accepted: tuple[Accepted, ...] = ()
    fail_on: tuple[str, ...] = ()

    good: str | None = None
    bad: str | None = None
    among: tuple[str, ...] = ()
    sought: Sought = "slowdown"
    part: str = "total"
    explain: bool = True
    experiments: bool = True

    out: str | None = None
    resume: bool = False
    shard: tuple[int, int] | None = None
    executor: str = "local"
    slurm: Slurm = field(default_factory=Slurm)

    def threshold_for(self, case: str) -> float:
        """The longest matching pattern is the most specific one."""
        patterns = [pattern for pattern in self.thresholds if matches(case, pattern)]
        return self.thresholds[max(patterns, key=len)] if patterns else self.threshold

    def acceptance(self, case: str, column: str, ratio: float | None) -> str:
        for entry in self.accepted:
            within = entry.up_to is None or ratio is None or ratio <= entry.up_to
            if within and matches(case, entry.case) and matches(column, entry.column):
                return entry.reason
        return ""


def matches(name: str, pattern: str) -> bool:
    """`*` and `?` are wild, brackets are not: ids hold them. A function's name matches all its parameters."""
    literal = pattern.replace("[", "[[]")
    return fnmatchcase(name, literal) or fnmatchcase(name.partition("[")[0], literal)

"""Declares every option once, as a field of the settings that a run stores."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from torchmatrix.config import values
from torchmatrix.config.options import MEASURING, SELECTING, option
from torchmatrix.model.answers import OFFENCES, QUESTIONS, SOUGHT
from torchmatrix.model.thresholds import as_threshold

DEFAULT_SPECS = ("1.13.0", "2.4.0")
DEFAULT_TIMEOUT_S = 300
_BISECT, _SPREADING = ("bisect",), ("run", "sweep")
_REPORTING = tuple(each for each in MEASURING if each != "fix")  # which has one gate, and one comparison
_FILTERING = (*SELECTING, "sweep")

Count = Annotated[int, Meta(ge=1, le=999_999)]
Seconds = Annotated[float, Meta(extra={"parse": values.duration_s})]
Bytes = Annotated[int, Meta(extra={"parse": values.size_bytes})]
Ratio = Annotated[float, Meta(extra={"parse": values.ratio})]
MaybePath = Annotated[str, Meta(extra={"path": True})]  # in a file, relative to that file


class Accepted(Struct, frozen=True, kw_only=True):
    """A known regression that must not trip the gate."""

    case: str
    reason: str
    column: str = "*"
    question: Annotated[tuple[str, ...], Meta(extra={"parse": values.some_of(QUESTIONS)})] = ("time", "result")
    up_to: Ratio | None = None  # beyond it the gate trips again


class NamedColumn(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename={"packages": "with"}):
    """A column spelled out in the configuration."""

    torch: MaybePath
    python: str | None = None
    packages: tuple[str, ...] = ()
    env: dict[str, str] = {}
    threads: Count | None = None


class Sources(Struct, frozen=True, kw_only=True):
    """Where environments come from, and what goes into all of them."""

    backend: Annotated[
        str | None, option("--backend NAME", "Take every release from PyTorch's index: cpu, cu126...", rerun=True)
    ] = None
    torch_index: Annotated[str | None, option("--torch-index URL", "PyTorch's index, or a mirror of it.")] = None
    python: Annotated[str | None, option("--python X.Y", "The Python for the environments.", rerun=True)] = None
    packages: Annotated[
        tuple[str, ...], option("--with PACKAGE", "Install this in every environment too.", rerun=True)
    ] = ()
    named: Annotated[dict[str, NamedColumn], option("columns", commands=())] = {}
    cache_cap_bytes: Annotated[
        Bytes | None, option("--cache-cap SIZE", "Evict old environments to stay under this, such as 25GB.")
    ] = None
    skip_dead_indexes: Annotated[
        bool, option("--skip-dead-indexes", "Install without an extra index that does not answer.", rerun=True)
    ] = False
    offline: Annotated[bool, option("--offline", "Use ready environments only.")] = False


class Slurm(Struct, frozen=True, kw_only=True):
    shards: Annotated[Count, option("--shards N", "Jobs in the array.", commands=_SPREADING)] = 4
    partition: Annotated[str | None, option("--slurm-partition NAME", "Where to submit.", commands=_SPREADING)] = None
    cpus: Annotated[Count | None, option("--slurm-cpus N", "Cores for each job.", commands=_SPREADING)] = None
    gpus: Annotated[Count | None, option("--slurm-gpus N", "GPUs for each job.", commands=_SPREADING)] = None
    time_s: Annotated[Seconds, option("--slurm-time DURATION", "Each job's limit in time.", commands=_SPREADING)] = 3600
    exclusive: Annotated[
        bool, option("--slurm-exclusive", "Give each job a whole node, which is quieter.", commands=_SPREADING)
    ] = False
    options: Annotated[
        tuple[str, ...],
        option(
            "--slurm-option NAME=VALUE",
            "Any option of sbatch, such as mem=64G.",
            parse=values.sbatch,
            commands=_SPREADING,
        ),
    ] = ()


class Settings(Struct, frozen=True, kw_only=True):
    """What a command was asked to do, once flags and file are joined. `--help` lists the flags in this order."""

    targets: Annotated[tuple[MaybePath, ...], option("targets", commands=())] = ()
    module: Annotated[
        str | None,
        option(
            "--module NAME",
            "A program, as for python -m.",
            short="-m",
            commands=("run", "bisect", "explain", "fix", "audit"),
            parse=values.dotted_name,
            rerun=True,
            fixed=True,
        ),
    ] = None
    statement: Annotated[
        str | None,
        option(
            "--statement CODE",
            "A statement to time, with torch imported.",
            short="-c",
            commands=SELECTING,
            rerun=True,
            fixed=True,
        ),
    ] = None
    setup: Annotated[
        tuple[str, ...],
        option("--setup CODE", "Run this once before the statement.", commands=SELECTING, rerun=True, fixed=True),
    ] = ()
    torch: Annotated[
        tuple[MaybePath, ...],
        option(
            "--torch SPEC,...",
            "2.4.0, 2.4, latest, 2.0..2.4, current, a path, conda:2.4.0, 2.4.0+cu118 or nightly. "
            "The first is the baseline.",
            commands=("run", "explain", "fix", "audit", "sweep", "list", "doctor"),
        ),
    ] = ()
    like: Annotated[
        MaybePath | None,
        option("--like TARGET", "Sweep the calls that this program makes.", commands=("sweep",), fixed=True),
    ] = None

    good: Annotated[MaybePath | None, option("--good SPEC", "A release without the change.", commands=_BISECT)] = None
    bad: Annotated[MaybePath | None, option("--bad SPEC", "A release with it.", commands=_BISECT)] = None
    among: Annotated[
        tuple[MaybePath, ...],
        option("--among SPEC,...", "The candidates.  [default: every release between]", commands=_BISECT),
    ] = ()
    sought: Annotated[
        str, option("--for WHAT", f"{', '.join(SOUGHT)}.", parse=values.one_of(SOUGHT), commands=_BISECT, fixed=True)
    ] = "slowdown"
    part: Annotated[
        str,
        option(
            "--part NAME",
            "A phase, a script's timer, step, startup, first, later or p99.",
            commands=_BISECT,
            fixed=True,
        ),
    ] = "total"
    explain: Annotated[
        bool, option("--explain/--no-explain", "Explain the largest step that is found.", commands=_BISECT)
    ] = True
    find_fix: Annotated[
        bool, option("--find-fix", "Download later releases too, to find one that fixes it.", commands=_BISECT)
    ] = False
    experiments: Annotated[
        bool,
        option(
            "--experiments/--no-experiments", "Try settings that may close the gap.", commands=("bisect", "explain")
        ),
    ] = True

    only: Annotated[
        tuple[str, ...],
        option(
            "--only QUESTION,...",
            f"{', '.join(QUESTIONS)}.  [default: all]",
            parse=values.some_of(QUESTIONS),
            commands=("run", "explain", "fix"),
        ),
    ] = ()
    select: Annotated[
        tuple[str, ...], option("-k TEXT", "Only cases whose id holds this text.", commands=_FILTERING)
    ] = ()
    tags: Annotated[
        tuple[str, ...], option("--tag TAG", "Only cases with this tag.", parse=values.listed, commands=_FILTERING)
    ] = ()
    all: Annotated[
        bool, option("--all", "The whole built-in suite, not only its default selection.", commands=SELECTING)
    ] = False

    out: Annotated[str | None, option("--out DIR", "The run folder.  [default: a new one under reports/]")] = None
    devices: Annotated[
        tuple[str, ...],
        option(
            "--device DEVICE",
            "auto, cpu, cuda, cuda:N, mps or xpu.  [default: auto]",
            parse=values.devices,
            commands=(*MEASURING, "doctor"),
            once=True,
            rerun=True,
        ),
    ] = ("auto",)
    threads: Annotated[
        Count | None,
        option(
            "--threads N",
            "Threads in each worker.  [default: torch's own]",
            commands=(*MEASURING, "doctor"),
            rerun=True,
        ),
    ] = None
    threshold_percent: Annotated[
        float, option("--threshold PERCENT", "The smallest change that counts.", parse=values.percent, rerun=True)
    ] = field(default=3.0, name="threshold")
    thresholds_percent: Annotated[dict[str, float], option("thresholds", parse=values.percents, commands=())] = field(
        default_factory=dict, name="thresholds"
    )
    memory_threshold_percent: Annotated[
        float, option("--memory-threshold PERCENT", "The same, for memory.", parse=values.percent, rerun=True)
    ] = 10.0
    timeout_s: Annotated[Seconds, option("--timeout SECONDS", "For one case in one round.")] = DEFAULT_TIMEOUT_S
    budget_s: Annotated[
        Seconds | None, option("--budget DURATION", "Stop measuring after this long, such as 90s or 5m.")
    ] = None
    args: Annotated[
        tuple[str, ...],
        option("--args TEXT", "A script's own arguments.", parse=values.words, once=True, rerun=True, fixed=True),
    ] = ()
    steps: Annotated[
        str,
        option(
            "--steps auto|N|all",
            "How far a program runs. auto stops one that would still be going 20 s after its first step.",
            parse=values.steps,
            rerun=True,
            fixed=True,
        ),
    ] = "auto"
    step: Annotated[
        str | None,
        option(
            "--step NAME",
            "The function or method that makes a step.  [default: found by itself]",
            parse=values.dotted_name,
            rerun=True,
            fixed=True,
        ),
    ] = None
    load: Annotated[
        str | None,
        option(
            "--load COMMAND",
            "TARGET is a server: start it, and run this shell command against it.",
            commands=("run", "bisect", "explain", "fix"),
            parse=values.command,
            rerun=True,
            fixed=True,
        ),
    ] = None
    writable: Annotated[
        tuple[MaybePath, ...], option("--writable PATH", "Let your code really change what is there.", rerun=True)
    ] = ()
    in_place: Annotated[
        bool,
        option(
            "--in-place", "Let your code really change the working folder.", commands=(*MEASURING, "list"), rerun=True
        ),
    ] = False
    keep_files: Annotated[bool, option("--keep-files", "Copy the files that a program writes to the run folder.")] = (
        False
    )
    allow_publishing: Annotated[
        bool, option("--allow-publishing", "Leave experiment trackers and writes to the Hub on.", rerun=True)
    ] = False
    allow_network: Annotated[
        tuple[str, ...],
        option(
            "--allow-network HOST[:PORT]",
            "Let your code send there, or anywhere with `all`.  [default: it may only read]",
            parse=values.hosts,
            commands=(*MEASURING, "list"),
            rerun=True,
        ),
    ] = ()
    nproc: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        option("--nproc N", "Start a program with so many ranks, as torchrun would.", rerun=True, fixed=True),
    ] = None

    project: Annotated[
        MaybePath | None,
        option(
            "--project FOLDER",
            "Make your project and its dependencies importable in every column.",
            commands=(*MEASURING, "list"),
            rerun=True,
        ),
    ] = None
    extras: Annotated[
        tuple[str, ...],
        option("--extra NAME", "Also install this extra of the project.", parse=values.listed, rerun=True),
    ] = ()
    groups: Annotated[
        tuple[str, ...],
        option("--group NAME", "Also install this dependency group of the project.", parse=values.listed, rerun=True),
    ] = ()
    sources: Sources = field(default_factory=Sources)
    requirements: Annotated[
        tuple[MaybePath, ...], option("--requirements FILE", "Install these in every environment too.", rerun=True)
    ] = ()
    vary: Annotated[
        tuple[str, ...],
        option(
            "--vary KEY=A,B",
            "Cross the columns with env.NAME, with.PACKAGE, python, threads, git or lock.",
            parse=values.axes,
            rerun=True,
        ),
    ] = ()
    repeat: Annotated[
        str | None,
        option("--repeat RUN", "Use that run's columns, with its exact package versions.", commands=_SPREADING),
    ] = None
    memory_cap_bytes: Annotated[
        Bytes | None,
        option("--memory-cap SIZE", "For idle workers; more columns go in groups.  [default: half of what is free]"),
    ] = None

    accepted: Annotated[tuple[Accepted, ...], option("accepted", commands=())] = ()
    fail_on: Annotated[
        tuple[str, ...],
        option(
            "--fail-on WHAT",
            f"Exit with status 1 on {', '.join(OFFENCES)}.",
            parse=values.some_of(OFFENCES),
            commands=(*_REPORTING, "merge"),
        ),
    ] = ()

    verbose: Annotated[
        bool, option("--verbose", "Print every case, note and skip.", commands=(*_REPORTING, "merge"))
    ] = False
    resume: Annotated[
        bool, option("--resume", "Go on with the run in --out, or else the newest under reports/.", commands=_REPORTING)
    ] = False
    shard: Annotated[
        tuple[int, int] | None,
        option(
            "--shard I/N",
            "Only one share of the cases, counting from 1.",
            parse=values.shard,
            commands=(*_REPORTING, "list"),
            fixed=True,
        ),
    ] = None
    executor: Annotated[
        Literal["local", "slurm"], option("--executor NAME", "local, or slurm for a job array.", commands=_SPREADING)
    ] = "local"
    slurm: Slurm = field(default_factory=Slurm)

    @property
    def really_written(self) -> tuple[str, ...]:
        """The paths that are not kept private."""
        return (*self.writable, *["."] * self.in_place)

    @property
    def shards(self) -> int:
        return self.shard[1] if self.shard else 1

    def asks(self, question: str) -> bool:
        return not self.only or question in self.only

    def threshold_for(self, case: str) -> float:
        """Return a case's threshold as a log ratio. The longest matching pattern is the most specific one."""
        patterns = [pattern for pattern in self.thresholds_percent if matches(case, pattern)]
        return as_threshold(self.thresholds_percent[max(patterns, key=len)] if patterns else self.threshold_percent)

    def idle_patterns(self, cases: Collection[str], columns: Collection[str]) -> Iterator[str]:
        """Yield a warning for each configured pattern that matches nothing in this run."""
        wanted = [("threshold", pattern, "case", cases) for pattern in self.thresholds_percent]
        for entry in self.accepted:
            wanted += [("accepted", entry.case, "case", cases), ("accepted", entry.column, "column", columns)]
        for table, pattern, kind, names in wanted:
            if not any(matches(name, pattern) for name in names):
                yield f"The {table} pattern {pattern!r} matches no {kind} of this run."

    def acceptance(self, case: str, column: str, ratio: float | None, question: str = "time") -> str:
        """Return the configured reason why this change does not trip the gate, if there is one."""
        for entry in self.accepted:
            within = entry.up_to is None or ratio is None or ratio <= entry.up_to
            if within and question in entry.question and matches(case, entry.case) and matches(column, entry.column):
                return entry.reason
        return ""


def defaults_of(job: str) -> Settings:
    """Return a job's own defaults. A sweep looks for large changes in small kernels, where threads only add noise."""
    return Settings(threshold_percent=20, threads=1, timeout_s=60) if job == "sweep" else Settings()


def matches(name: str, pattern: str) -> bool:
    """Return whether a name fits a pattern. A function's name fits all its parameters.

    `*` and `?` are wild. Brackets are not, since ids hold them.
    """
    literal = pattern.replace("[", "[[]")
    return fnmatchcase(name, literal) or fnmatchcase(name.partition("[")[0], literal)

"""Runs the real command, and counts its verdicts."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.loading import load_findings
from torchmatrix.model.columns import Environment
from torchmatrix.model.results import STEP, TOTAL, Comparison

WORKLOADS = Path(__file__).parent / "workloads"
RELEASE = "2.4.0"
COMMAND = (sys.executable, "-m", "torchmatrix")
TIME_ALONE = ("--only", "time")
CHECKOUT = "BENCHMARKED_CHECKOUT"  # a variable that names another one, whose command is then run in place of this one's
_RATIO, _ANSWER = r"  time +so far", r"^  runs  "
Row = tuple[str, str]


class Run(NamedTuple):
    totals: list[Comparison]
    wall_s: float
    path: Path
    first_ratio_s: float
    first_answer_s: float


def arguments(target: str, vary: str, threads: int = 1) -> list[str]:
    return ["run", f"{WORKLOADS}/{target}", "--torch", RELEASE, "--vary", vary, "--threads", str(threads)]


def new_folder() -> Path:
    Path("reports/benchmark").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%H%M%S-"), dir="reports/benchmark"))


@contextlib.contextmanager
def environment(release: str, packages: Sequence[str] = ()) -> Iterator[Environment]:
    """Give the environment that a run would use."""
    environments = Environments(Sources(packages=tuple(packages)), print)
    with environments.use(environments.plan([release])[0], new_folder() / "build.log") as built:
        yield built


def run(target: str, vary: str, *flags: str, threads: int = 1, **variables: str) -> Run:
    return run_command(*arguments(target, vary, threads), *flags, **variables)


def run_command(*words: str, folder: Path | None = None, statuses: Sequence[int] = (0,), **variables: str) -> Run:
    out = new_folder().absolute()
    began = time.perf_counter()
    command = [*COMMAND, *words, "--out", str(out)]
    said: list[tuple[float, str]] = []
    if checkout := os.environ.get(CHECKOUT):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [f"{checkout}/matrix", variables.get("PYTHONPATH")]))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, text=True, **streams) as process:
        said += ((time.perf_counter() - began, line) for line in process.stdout)
    wall_s, text = time.perf_counter() - began, "".join(f"{at_s:4.0f} {line}" for at_s, line in said)
    (out / "terminal.txt").write_text(text)
    if process.returncode not in statuses:
        raise RuntimeError(f"{command} failed: {text}")
    comparisons = [c for c in load_findings(out).results.comparisons if c.counts and c.against != "previous"]
    first_s = (next((at_s for at_s, line in said if re.search(each, line)), wall_s) for each in (_RATIO, _ANSWER))
    return Run([c for c in comparisons if c.part in (TOTAL, STEP)], wall_s, out, *first_s)


def outcome(found: Run) -> str:
    """Word a run of one case."""
    total = found.totals[-1]
    return f"{total.verdict}, {total.ratio:.3f} ({total.low:.3f} to {total.high:.3f}), in {found.wall_s:.0f} s"


def plant(base: int, column: int) -> str:
    return f"env.PLANT={base}:{base},{base}:{column}"


def count(totals: Sequence[Comparison], *verdicts: str) -> str:
    return share(comparison.verdict in verdicts for comparison in totals)


def share(hits: Iterable[bool]) -> str:
    found = list(hits)
    return f"{sum(found)}/{len(found)} ({sum(found) / len(found):.1%})"


def covers(comparison: Comparison, ratio: float) -> bool:
    return (comparison.low or 0) <= ratio <= (comparison.high or float("inf"))

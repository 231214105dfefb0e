"""The same ten kernels under asv and torch.utils.benchmark, at their usual thresholds and at ours."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.running import RELEASE, TIME_ALONE, WORKLOADS, Row, environment, plant, run
from torchmatrix.config.settings import Settings

_PLANTS = {"false changes": 20, "+5% caught": 21, "+10% caught": 22}

_ASV_SUITE = """
from kernels import KERNELS, planted

class Kernels:
    params = list(KERNELS)

    def setup(self, name):
        self.call = planted(name)

    def time_kernel(self, name):
        self.call()
"""
_TORCH_SUITE = """
import json
from kernels import KERNELS, planted
from torch.utils.benchmark import Timer

print(json.dumps([Timer("call()", globals={"call": planted(n)}).blocked_autorange().median for n in KERNELS]))
"""


class Bench:
    """A scratch folder and an environment with torch and the peers."""

    def __init__(self, python: str, folder: Path) -> None:
        self.python, self.folder = python, folder

    def call(self, *command: str, operators: int = 20) -> str:
        variables = {"PYTHONPATH": str(WORKLOADS), "PLANT": f"20:{operators}", "OMP_NUM_THREADS": "1"}
        variables |= {"ASV_PYTHONPATH": str(WORKLOADS)}  # asv drops PYTHONPATH
        variables |= {"HOME": str(self.folder), "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run(command, cwd=self.folder, env=environment | variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed: {done.stdout}{done.stderr}")
        return done.stdout


@contextlib.contextmanager
def _bench() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as scratch, environment(RELEASE, ["asv"]) as built:
        bench = Bench(built.python, Path(scratch))
        bench.call(bench.python, "-c", "import kernels, torch.utils.benchmark")  # bytecode, as torchmatrix has it
        yield bench


def peers(scale: float) -> Iterator[Row]:
    with _bench() as bench:
        yield _ours()
        yield from _tally("asv", *_asv(bench), usual_percent=10)
        yield from _tally("torch.utils.benchmark", *_torch(bench), usual_percent=5)


def _ours() -> Row:
    counts, times_s = [], []
    for label, operators in _PLANTS.items():
        found = run("ten.py", plant(20, operators), *TIME_ALONE)
        wanted = ("slower", "faster") if operators == 20 else ("slower",)
        counts.append(f"{label} {sum(c.verdict in wanted for c in found.totals)}/{len(found.totals)}")
        times_s.append(found.wall_s)
    return "torchmatrix", f"{', '.join(counts)}; {', '.join(f'{s:.0f}' for s in times_s)} s"


# Each takes a side first. `Compare` takes a threshold in percent, and gives the cases slower, faster, and in all.
Measure = Callable[[int, int], None]
Compare = Callable[[int, float], tuple[int, int, int]]
Peer = tuple[Measure, Compare]


def _tally(name: str, measure: Measure, compare: Compare, usual_percent: float) -> Iterator[Row]:
    """Measure once, and judge at the tool's usual threshold and at ours. Side 0 is the base."""
    times_s = []
    for side, operators in enumerate([20, *_PLANTS.values()]):
        began = time.perf_counter()
        measure(side, operators)
        times_s.append(time.perf_counter() - began)
    for percent in (usual_percent, Settings().threshold_percent):
        counts = []
        for side, label in enumerate(_PLANTS, 1):
            slower, faster, cases = compare(side, percent)
            counts.append(f"{label} {slower + (faster if side == 1 else 0)}/{cases}")
        yield f"{name}, at {percent:g}%", f"{', '.join(counts)}; {2 * median(times_s):.0f} s for two sides"


def _asv(bench: Bench) -> Peer:
    (bench.folder / "suite").mkdir(exist_ok=True)
    (bench.folder / "suite" / "__init__.py").write_text("")
    (bench.folder / "suite" / "ten.py").write_text(_ASV_SUITE)
    settings = {"version": 1, "project": "ten", "repo": ".", "branches": ["main"], "benchmark_dir": "suite"}
    settings |= {"environment_type": "existing"}
    (bench.folder / "asv.conf.json").write_text(json.dumps(settings))
    asv = (bench.python, "-m", "asv")
    bench.call("git", "init", "--initial-branch=main")
    bench.call(*asv, "machine", "--yes")
    commits = []
    for _ in range(1 + len(_PLANTS)):
        bench.call("git", "-c", "user.name=b", "-c", "user.email=b@localhost", "commit", "--allow-empty", "-m", "side")
        commits.append(bench.call("git", "rev-parse", "HEAD").strip())

    def measure(side: int, operators: int) -> None:
        bench.call(*asv, "run", "--python=same", f"--set-commit-hash={commits[side]}", operators=operators)

    def compare(side: int, percent: float) -> tuple[int, int, int]:
        text = bench.call(*asv, "compare", f"--factor={1 + percent / 100}", commits[0], commits[side])
        rows = re.findall(r"^\|\s*([-+]?)\s*\|.*time_kernel", text, re.M)
        return rows.count("+"), rows.count("-"), len(rows)

    return measure, compare


def _torch(bench: Bench) -> Peer:
    medians: dict[int, list[float]] = {}

    def measure(side: int, operators: int) -> None:
        medians[side] = json.loads(bench.call(bench.python, "-c", _TORCH_SUITE, operators=operators))

    def compare(side: int, percent: float) -> tuple[int, int, int]:
        ratios = [new / old for old, new in zip(medians[0], medians[side], strict=True)]
        factor = 1 + percent / 100
        return sum(ratio > factor for ratio in ratios), sum(ratio < 1 / factor for ratio in ratios), len(ratios)

    return measure, compare

"""What a suite of 1,000 short tests costs, against plain pytest in the same environments."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.running import Row, environment, run_command
from torchmatrix.loading import load_findings

RELEASES = ("2.4.0", "2.8.0")
FILES = 20
TESTS = """
import pytest, torch
from torch import nn

@pytest.mark.parametrize("size", range(1, 26))
def test_model(size):
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    model(torch.randn(size, 16)).sum().backward()
    assert model[0].weight.grad.shape == (32, 16)

@pytest.mark.parametrize("size", range(1, 26))
def test_operator(size):
    x = torch.randn(size, 8)
    torch.testing.assert_close(x.softmax(1).sum(1), torch.ones(size))
"""


def tests(scale: float) -> Iterator[Row]:
    """Plain pytest keeps its bytecode from run to run, and the first run of each is not counted."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(FILES):
            (folder / f"test_{number}.py").write_text(TESTS)
        pythons = []
        for release in RELEASES:
            with environment(release, ("pytest", "pytest-benchmark")) as built:
                pythons.append(built.python)
        turns = [
            (_cost(partial(_plain, pythons, folder)), _cost(partial(_ours, folder)))
            for _ in range(1 + max(1, round(3 * scale)))
        ][1:]
    for at, name in enumerate(("CPU", "wall")):
        plain_s, ours_s = (median(turn[side][at] for turn in turns) / len(RELEASES) for side in (0, 1))
        figure = f"{ours_s:.1f} s against {plain_s:.1f} s: {ours_s / plain_s:.1f}x"
        yield f"1,000 tests, {name} time a column against plain pytest", figure


def _plain(pythons: list[Path], folder: Path) -> None:
    for python in pythons:
        variables = {"OMP_NUM_THREADS": "1"}
        subprocess.run([python, "-m", "pytest", "-q"], cwd=folder, env=variables, check=True, capture_output=True)


def _ours(folder: Path) -> None:
    run = run_command("run", ".", "--torch", ",".join(RELEASES), "--threads", "1", folder=folder)
    statuses = [each.status for each in load_findings(run.path).results.answers]
    assert statuses == ["same"] * 1500, "each test runs, and half of them have a result"


def _cost(work: Callable[[], None]) -> tuple[float, float]:
    """Return the CPU time of all processes that the work starts, and its wall time."""

    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime, time.perf_counter()

    before = now()
    work()
    return now()[0] - before[0], now()[1] - before[1]

"""What a sweep costs, and whether its findings hold up without torchmatrix."""

import contextlib
import os
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.running import COMMAND, RELEASE, Row, environment, new_folder, share
from torchmatrix.analysis.sweep.groups import groups_of
from torchmatrix.loading import load_findings
from torchmatrix.model.sweep import Sweep, SweepFinding

ATLAS = Path(__file__).parents[1] / "reports/atlas"
_LARGE, _HOLDS = 1.5, 1.2
_PROCESSES = 5  # a side. Unpaired, the least of two can still be off by half on a shared machine
_PLAIN = """
import timeit, torch
torch.set_num_threads(1)
device = "cpu"
{set_up}
timer = timeit.Timer({statement!r}, globals=globals())
number = max(1, int(0.02 / min(timer.repeat(3, 1))))
print(min(timer.repeat(10, number)) / number)
"""


class Swept(NamedTuple):
    sweep: Sweep
    wall_s: float
    peak_bytes: int

    def __str__(self) -> str:
        counts = f"{self.sweep.screened} cases, {self.sweep.suspects} suspects, {len(self.sweep.findings)} findings"
        return f"{counts}, {self.wall_s:.0f} s, {self.peak_bytes / 1e9:.2f} GB"


def _swept(*flags: str) -> Swept:
    out, began, peak = new_folder(), time.perf_counter(), 0
    with psutil.Popen(
        [*COMMAND, "sweep", *flags, "--out", str(out)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(1)
    found = load_findings(out).sweep
    assert found is not None
    return Swept(found, time.perf_counter() - began, peak)


def two_releases(scale: float) -> Iterator[Row]:
    yield "a tenth of the sweep, 1.13.0 against 2.4.0", str(_swept("--shard", "1/10"))
    yield "all of it", str(_swept())


def itself(scale: float) -> Iterator[Row]:
    for _ in range(2):
        yield f"the sweep, {RELEASE} against itself", str(_swept("--torch", f"{RELEASE},{RELEASE}"))


def plain(scale: float) -> Iterator[Row]:
    """Time a random sample of the atlas's large findings with `timeit`, in plain processes that alternate."""
    atlas = load_findings(ATLAS).sweep
    assert atlas is not None
    large = [group.worst for group in groups_of(atlas) if (group.worst.ratio or 0) >= _LARGE]
    holds = []
    for each in random.Random(0).sample(large, round(16 * scale)):
        good_s, bad_s = map(
            min, zip(*((_plain_s(each, each.good), _plain_s(each, each.bad)) for _ in range(_PROCESSES)), strict=True)
        )
        holds.append(bad_s / good_s >= _HOLDS)
        figures = f"{good_s * 1e6:.1f} to {bad_s * 1e6:.1f} us, {bad_s / good_s:.2f}x; the atlas has {each.ratio:.2f}x"
        yield f"{each.case} in {each.bad}", figures
    yield f"findings of {_LARGE}x that a plain script shows at {_HOLDS}x or more", share(holds)


def _plain_s(finding: SweepFinding, release: str) -> float:
    set_up = finding.set_up.replace("bench.init(", "(").replace("bench.", "torch.")
    with environment(release) as built:
        command = [built.python, "-c", _PLAIN.format(set_up=set_up, statement=finding.statement)]
        variables = os.environ | {"PYTHONPYCACHEPREFIX": built.bytecode}
        return float(subprocess.run(command, env=variables, capture_output=True, check=True).stdout)

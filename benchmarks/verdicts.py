"""Error rates on real workloads with planted slowdowns."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.running import TIME_ALONE, Row, count, covers, outcome, plant, run, share

_BURSTY = """
import random, time
while True:
    until = time.monotonic() + random.expovariate(1 / 0.05)
    while time.monotonic() < until:
        pass
    time.sleep(random.expovariate(1 / 0.1))
"""


def accuracy(scale: float) -> Iterator[Row]:
    copies = str(max(1, round(10 * scale)))
    same = run("planted.py", plant(20, 20), *TIME_ALONE, COPIES=copies).totals
    yield "same against same: false changes", count(same, "slower", "faster")
    yield "same against same: `same`", count(same, "same")
    covered = []
    for column, cells in ((21, 10), (22, 2)):
        totals = run("planted.py", plant(20, column), *TIME_ALONE, COPIES=str(max(1, round(cells * scale)))).totals
        yield f"+{column / 20 - 1:.0%} caught", count(totals, "slower")
        covered += [covers(comparison, column / 20) for comparison in totals]
    yield "intervals that contain the planted ratio", share(covered)
    yield "intervals that contain 1, same against same", share(covers(comparison, 1) for comparison in same)


def busy(scale: float) -> Iterator[Row]:
    with _bursty_load():
        totals = run("planted.py", plant(20, 20), *TIME_ALONE, COPIES=str(max(1, round(3 * scale)))).totals
    yield "beside a bursty load on every core: false changes", count(totals, "slower", "faster")
    yield "beside a bursty load on every core: `same`", count(totals, "same")


def threads(scale: float) -> Iterator[Row]:
    copies = str(max(1, round(2 * scale)))
    same = run("planted.py", plant(20, 20), *TIME_ALONE, threads=2, COPIES=copies).totals
    yield "2 threads: false changes", count(same, "slower", "faster")
    yield "2 threads: `same`", count(same, "same")
    yield (
        "2 threads: +5% caught",
        count(run("planted.py", plant(20, 21), *TIME_ALONE, threads=2, COPIES=copies).totals, "slower"),
    )


def uneven(scale: float) -> Iterator[Row]:
    for name in ("stall", "two_modes"):
        for comparison in run(f"special.py::{name}", "env.UNEVEN=0,1", *TIME_ALONE).totals:
            yield comparison.case, f"{comparison.verdict} {comparison.ratio:.2f}x. {comparison.note}"


def programs(scale: float) -> Iterator[Row]:
    for name, vary in (
        ("unchanged", "env.MODEL=10,010"),
        ("1.8 times the model", "env.MODEL=10,18"),
        ("+10% in the model", "env.MODEL=10,11"),
        ("+10% in a loader that is the bottleneck", "env.LOADER=100,110"),
    ):
        yield f"an endless training program, {name}", outcome(run("training.py", vary, *TIME_ALONE))


@contextlib.contextmanager
def _bursty_load() -> Iterator[None]:
    """A process for each core that is busy for about 50 ms in every 150."""
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", _BURSTY])).kill)
        yield

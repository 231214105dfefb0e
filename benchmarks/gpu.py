"""Verdicts on a GPU, with the current interpreter against itself."""

from collections.abc import Iterator

from benchmarks.running import WORKLOADS, Row, count, outcome, plant, run_command
from torchmatrix.measure.gpus import visible_gpus

_CURRENT = ("--torch", "current", "--device", "cuda")


def gpu(scale: float) -> Iterator[Row]:
    if not visible_gpus():
        yield "gpu", "skipped: this machine has none"
        return
    found = run_command("run", *_CURRENT, "--vary", "env.N=1,2")
    yield "the default suite against itself: `same`", f"{count(found.totals, 'same')} in {found.wall_s:.0f} s"
    yield "the default suite against itself: false changes", count(found.totals, "slower", "faster")
    for size, operators in ((512, 21), (4096, 21), (64, 22)):
        target = f"{WORKLOADS}/special.py::product[n={size}]"
        found = run_command("run", target, *_CURRENT, "--vary", plant(20, operators))
        yield f"+{operators / 20 - 1:.0%} on products of {size}", outcome(found)

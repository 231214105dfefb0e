"""Verdicts on a GPU, with the current interpreter against itself."""

from collections.abc import Iterator

from benchmarks.running import TIME_ALONE, WORKLOADS, Row, count, outcome, run_command

_CURRENT = ("--torch", "current", "--device", "cuda")


def gpu(scale: float) -> Iterator[Row]:
    found = run_command("run", *_CURRENT, "--vary", "env.N=1,2", "--budget", "300s")
    yield "the default suite against itself in 5 minutes: `same`", count(found.totals, "same")
    yield "the default suite against itself: false changes", count(found.totals, "slower", "faster")


def trainer(scale: float) -> Iterator[Row]:
    program = (f"{WORKLOADS}/libraries/trainer.py", "--args", "6 768 32 512", "--vary", "env.ATTENTION=sdpa,eager")
    found = run_command("run", *program, *_CURRENT, *TIME_ALONE)
    yield "a Trainer, sdpa against eager", f"{outcome(found)}; a first ratio in {found.first_ratio_s:.0f} s"

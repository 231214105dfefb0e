"""Verdicts on a GPU, with the current interpreter against itself."""

from collections.abc import Iterator

from benchmarks.running import TIME_ALONE, WORKLOADS, Row, count, outcome, run_command, share
from torchmatrix.loading import load_findings

_CURRENT = ("--torch", "current", "--device", "cuda")
_ITSELF = (*_CURRENT, "--vary", "env.N=1,2")


def gpu(scale: float) -> Iterator[Row]:
    found = run_command("run", *_ITSELF, "--budget", "175s")
    yield f"the default suite against itself in {found.wall_s:.0f} s: `same`", count(found.totals, "same")
    yield "the default suite against itself: false changes", count(found.totals, "slower", "faster")


def sign_off(scale: float) -> Iterator[Row]:
    for name in ("matmuls.py", "layers/llama.py"):
        found = run_command("run", f"{WORKLOADS}/{name}", *_ITSELF)
        results = load_findings(found.path).results
        parts = [each for each in results.comparisons if each.counts]
        yield f"{name} against itself", f"{outcome(found)}; a first answer in {found.first_answer_s:.0f} s"
        yield "  parts that are `same`", count(parts, "same")
        yield "  answers that are `same`", share(each.status == "same" for each in results.answers)


def trainer(scale: float) -> Iterator[Row]:
    program = (f"{WORKLOADS}/libraries/trainer.py", "--args", "6 768 32 512", "--vary", "env.ATTENTION=sdpa,eager")
    found = run_command("run", *program, *_CURRENT, *TIME_ALONE)
    yield "a Trainer, sdpa against eager", f"{outcome(found)}; a first ratio in {found.first_ratio_s:.0f} s"

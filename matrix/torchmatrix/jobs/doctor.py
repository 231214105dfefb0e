"""`torchmatrix doctor`: what this machine offers, and how noisy it is. It changes no setting."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
from msgspec.structs import replace

from torchmatrix.config.settings import DEFAULT_SPECS, Settings
from torchmatrix.envs import Environments
from torchmatrix.envs.plan.gpus import GpuNeeds
from torchmatrix.envs.survey import survey
from torchmatrix.errors import TorchmatrixError
from torchmatrix.jobs.compare import compare
from torchmatrix.jobs.planning import plan_columns
from torchmatrix.measure.devices import choose_device, needs_of, unseen_gpu
from torchmatrix.measure.gpus import visible_gpus
from torchmatrix.measure.progress import Progress, Silent
from torchmatrix.measure.workers.cores import free_memory_bytes, usable_cores
from torchmatrix.model.results import TOTAL, Results
from torchmatrix.portable.cgroups import quota_cores
from torchmatrix.portable.cpu import cpu_name

_CASES = ("overhead.add_scalars", "matmul.square[n=256]", "elementwise.add[dtype=float32]")
_BUDGET_S = 20
_BUSY_PERCENT = 15


def check_up(settings: Settings, spec: str | None, progress: Progress) -> Iterator[tuple[str, str]]:
    yield "CPU", f"{cpu_name()}, {usable_cores()} cores, {free_memory_bytes() / 1e9:.0f} GB free"
    yield "GPU", ", ".join(gpu.name for gpu in visible_gpus()) or "none that NVML shows"
    if needs := needs_of(choose_device("auto")):
        yield "It can run", _runnable(settings, needs)
    if remark := "" if visible_gpus() else unseen_gpu():
        yield "GPU", remark
    if quota := quota_cores():
        yield "CPU quota", f"{quota:g} cores"
    yield from survey(settings.sources)
    busy_percent = psutil.cpu_percent(interval=0.5)
    spec = spec or _ready_spec(settings)
    if spec is None:
        yield "Noise", "not measured: no torch is at hand. Name one with --torch, such as --torch 2.4.0"
        return
    results = _same_against_same(settings, spec, progress)
    yield "Noise", _noise(results)
    yield from (("To lower it", advice) for advice in _advice(results, busy_percent))


def _runnable(settings: Settings, needs: GpuNeeds) -> str:
    environments = Environments(settings.sources, Silent().tell)
    environments.gpu = needs
    try:
        releases = environments.runnable()
    except TorchmatrixError as error:
        return f"unknown: {error}"
    return f"torch {releases[0]} to {releases[-1]}" if releases else "none of these builds; try another --backend"


def _ready_spec(settings: Settings) -> str | None:
    """Return a spec whose environment is ready. A check-up downloads nothing unless it is told to."""
    environments = Environments(replace(settings.sources, offline=True), Silent().tell)
    for spec in ("current", *settings.torch, *reversed(DEFAULT_SPECS)):
        with contextlib.suppress(TorchmatrixError):
            column = environments.plan([spec])[0]
            if environments.is_ready(column) and (column.recipe or _has_torch(column.interpreter)):
                return column.spec
    return None


def _has_torch(interpreter: str | None) -> bool:
    code = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)"
    return interpreter is not None and subprocess.run([interpreter, "-c", code], capture_output=True).returncode == 0


def _same_against_same(settings: Settings, spec: str, progress: Progress) -> Results:
    with tempfile.TemporaryDirectory() as out:
        short = Settings(
            targets=_CASES,
            torch=(spec, spec),
            sources=settings.sources,
            devices=settings.devices[:1],
            threads=settings.threads,
            budget_s=_BUDGET_S,
            out=out,
        )
        return compare(plan_columns("run", short, progress)).findings.results


def _noise(results: Results) -> str:
    totals = [c for c in results.comparisons if c.part == TOTAL and c.low and c.high]
    if results.noise is None or not totals:
        causes = [cell.message for cell in results.cells if cell.status != "ok"]
        return f"not measured: {causes[0] if causes else 'too few rounds in the time'}"
    floor = median(((c.high or 1) - (c.low or 1)) / 2 for c in totals)
    same = sum(c.verdict == "same" for c in totals)
    return (
        f"a paired ratio moves by {results.noise:.1%} between rounds of {results.columns[0].id} against itself on "
        f"{results.device}; the noise floor is about {floor:.1%}. {same} of {len(totals)} cases ended as `same`"
    )


def _advice(results: Results, busy_percent: float) -> Iterator[str]:
    if busy_percent > _BUSY_PERCENT:
        yield f"stop other programs: they kept the cores {busy_percent:.0f}% busy"
    if results.device == "cpu" and (results.columns[0].threads or 1) > 1:
        yield "use --threads 1: with more, the slowest core sets the pace"
    if (governor := _setting("cpufreq/policy0/scaling_governor")) not in ("", "performance"):
        yield f"set the CPU's frequency governor to performance; it is {governor}"
    if _setting("cpufreq/boost") == "1" or _setting("intel_pstate/no_turbo") == "0":
        yield "switch turbo boost off"
    if _setting("smt/active") == "1":
        yield "keep the sibling hardware threads idle, or switch SMT off"
    with contextlib.suppress(OSError):
        if " hypervisor" in Path("/proc/cpuinfo").read_text():
            yield "use a dedicated machine: this one is virtual, and its neighbours share its caches"
    yield from (warning for warning in results.warnings if results.device in warning)


def _setting(name: str) -> str:
    try:
        return Path("/sys/devices/system/cpu", name).read_text().strip()
    except OSError:
        return ""

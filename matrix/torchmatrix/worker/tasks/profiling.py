"""Profiles a case by operator and kernel, or by Python function. Never runs during timing."""

from __future__ import annotations

import importlib
import os
import re
import sys
from functools import partial
from typing import Any, Callable, Iterator, Union

from torchmatrix.portable.messages import Profile, ProfileRow, Task
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.column import device
from torchmatrix.worker.explaining.calls import Calls
from torchmatrix.worker.explaining.places import Places
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import is_library
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks import loading
from torchmatrix.worker.tasks.timing import burst

_HERE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Neither is the case's own time: one is the profiler's, the other is spent waiting for the listed kernels.
_LEFT_OUT = ("Activity Buffer Request", "cudaDeviceSynchronize")
_UNTIMED = "torchmatrix: untimed"


def perform(link: Link, task: Task) -> Profile:
    return loading.with_case(task, partial(_profile, task, profiler(task)))


def _profile(task: Task, running: Profiler, bench: Bench, made: Any) -> Profile:
    sequence = loading.is_sequence(made)
    if not sequence:
        burst(bench, made, max(2, task["calls"] // 4))
    if "torch._dynamo" in sys.modules:
        dynamo.adopt(sys.modules["torch._dynamo"])
    calls = (step.call for step in loading.steps(made)) if sequence else (made for _ in range(task["calls"]))
    with running:
        for call in _prepared_unseen(calls, bench, running) if sequence or bench.reset else calls:
            call()
        with running.paused():
            bench.synchronize()
    return read(running, 1 if sequence else task["calls"])


def read(running: Profiler, calls: int) -> Profile:
    """Return what a profiler that has ended saw, for one of so many calls."""
    return {"tables": running.tables(calls), "recorded": running.recorded(calls) if isinstance(running, Calls) else {}}


def _prepared_unseen(calls: Iterator[Any], bench: Bench, running: Profiler) -> Iterator[Any]:
    while True:
        with running.paused():
            call = next(calls, None)
            if call and bench.reset:
                bench.reset()
        if call is None:
            return
        yield call


def profiler(task: Task) -> Profiler:
    """Return the profiler that the task names. Make it before the case runs and changes any setting."""
    importlib.import_module("torch")
    device.apply_settings(task)
    if task["profiler"] in ("places", "calls"):
        return (Places if task["profiler"] == "places" else Calls)(task["file"])
    return _Functions() if task["profiler"] == "python" else _Operators(task)


class _Operators:
    def __init__(self, task: Task) -> None:
        from torch import profiler

        self._trace = task.get("trace")
        on_gpu = task["device"].startswith("cuda")
        activities = [profiler.ProfilerActivity.CPU, *([profiler.ProfilerActivity.CUDA] if on_gpu else [])]
        # Recording shapes is slow, so only the pass that saves the trace does it.
        self._profile = profiler.profile(activities=activities, record_shapes=bool(self._trace))
        self.paused: Callable[[], Any] = lambda: profiler.record_function(_UNTIMED)

    def __enter__(self) -> _Operators:
        self._profile.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self._profile.__exit__(*details)

    def tables(self, calls: int) -> dict[str, dict[str, ProfileRow]]:
        if self._trace:
            self._profile.export_chrome_trace(self._trace)
        operators: dict[str, ProfileRow] = {}
        kernels: dict[str, ProfileRow] = {}
        launched: set[int] = set()
        for event in self._profile.events():
            if event.name in _LEFT_OUT:
                continue
            callers = list(_callers(event))
            if "CPU" not in str(event.device_type) or _UNTIMED in (event.name, *callers):
                continue
            inside = next((name for name in reversed(callers) if name.startswith("aten::")), "")
            shapes = ", ".join(str(shape) for shape in event.input_shapes or () if shape)
            _add(operators, event.name, event.self_cpu_time_total / 1e6 / calls, 1 / calls, shapes, inside)
            # The runtime's own events can carry their operator's id, and so its kernels a second time.
            for kernel in () if event.id in launched else event.kernels:
                launched.add(event.id)
                _add(kernels, kernel.name, kernel.duration / 1e6 / calls, 1 / calls, shapes, inside or event.name)
        return {"operators": operators, "kernels": kernels}


def _callers(event: Any) -> Iterator[str]:
    while event.cpu_parent is not None:
        event = event.cpu_parent
        yield event.name


class _Functions:
    def __init__(self) -> None:
        import cProfile

        self._profile = cProfile.Profile()

    def __enter__(self) -> _Functions:
        self._profile.enable()
        return self

    def __exit__(self, *_: object) -> None:
        self._profile.disable()

    def paused(self) -> _Pause:
        return _Pause(self._profile)

    def tables(self, calls: int) -> dict[str, dict[str, ProfileRow]]:
        functions: dict[str, ProfileRow] = {}
        for entry in self._profile.getstats():
            if "_lsprof" in str(entry.code):
                continue
            if isinstance(entry.code, str):
                name = re.sub(r" at 0x[0-9a-f]+", "", entry.code)
            elif entry.code.co_filename.startswith(_HERE):
                continue
            else:
                name = f"{_short(entry.code.co_filename)}:{_function_name(entry.code)}"
            _add(functions, name, entry.inlinetime / calls, entry.callcount / calls, "", "")
        return {"python": functions}


class _Pause:
    """Pauses a profile. It is not made with contextlib, whose frames would show in the profile as the case's own."""

    def __init__(self, profile: Any) -> None:
        self._profile = profile

    def __enter__(self) -> None:
        self._profile.disable()

    def __exit__(self, *_: object) -> None:
        self._profile.enable()


def _function_name(code: Any) -> str:
    """Return a name with its class, or before Python 3.11 with its line where it is the user's."""
    if hasattr(code, "co_qualname"):
        return str(code.co_qualname)
    return str(code.co_name if is_library(code.co_filename) else f"{code.co_name} at line {code.co_firstlineno}")


Profiler = Union[Places, _Functions, _Operators]


def _short(filename: str) -> str:
    """Return a file's name without the environment's folder, which differs between columns."""
    roots = [root for root in sys.path if root and filename.startswith(root + os.sep)]
    return os.path.relpath(filename, max(roots, key=len)) if roots else os.path.basename(filename)


def _add(table: dict[str, ProfileRow], name: str, seconds: float, calls: float, shapes: str, inside: str) -> None:
    row = table.setdefault(name, {"seconds": 0.0, "calls": 0.0, "longest_s": -1.0, "shapes": "", "inside": ""})
    row["seconds"] += seconds
    row["calls"] += calls
    if seconds > row["longest_s"]:
        row["longest_s"], row["shapes"], row["inside"] = seconds, shapes[:200], inside

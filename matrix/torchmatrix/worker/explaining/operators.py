"""Profiles by operator and by kernel, with torch's own profiler."""

from __future__ import annotations

import gzip
import os
import shutil
from typing import Any, Callable, Iterator

from torchmatrix.portable.messages import Profile, ProfileRow, Tables, Task
from torchmatrix.worker.explaining.rows import add_row

_PROFILERS_OWN = ("Activity Buffer Request", "Runtime Triggered Module Loading", "Lazy Function Loading")
_UNTIMED = "torchmatrix: untimed"
_LARGE_TRACE_BYTES = 10_000_000  # one above this is compressed, which trace viewers read too


class Operators:
    def __init__(self, options: Any, task: Task) -> None:
        from torch import profiler

        self._trace: str | None = options.get("trace")
        on_gpu = task["device"].startswith("cuda")
        activities = [profiler.ProfilerActivity.CPU, *([profiler.ProfilerActivity.CUDA] if on_gpu else [])]
        # Recording shapes is slow, so only the turn that is saved does it.
        self._new: Callable[[], Any] = lambda: profiler.profile(activities=activities, record_shapes=bool(self._trace))
        self.paused: Callable[[], Any] = lambda: profiler.record_function(_UNTIMED)

    def start(self) -> None:
        self._profile = self._new()
        self._profile.__enter__()

    def cut(self, calls: int) -> Tables:
        self._profile.__exit__(None, None, None)
        if self._trace:
            self._save(self._trace)
            self._trace = None
        operators: dict[str, ProfileRow] = {}
        kernels: dict[str, ProfileRow] = {}
        launched: set[int] = set()
        for event in self._profile.events():
            callers = list(_callers(event))
            if (
                "CPU" not in str(event.device_type)
                or event.name in _PROFILERS_OWN
                or _UNTIMED in (event.name, *callers)
            ):
                continue
            # A call of the CUDA runtime only launches or waits, so its time is that of the operator around it.
            is_runtime = event.name.startswith("cu") and "::" not in event.name
            name, *above = callers if is_runtime and callers else (event.name, *callers)
            outer = [each for each in above if each.startswith("aten::")] or [""]
            shapes = ", ".join(str(shape) for shape in event.input_shapes or () if shape)
            if callers or not is_runtime:
                own_s, count = event.self_cpu_time_total / 1e6 / calls, 0 if is_runtime else 1 / calls
                add_row(operators, name, own_s, count, shapes, outer[-1], outer[0])
            # The runtime's own events can carry their operator's id, and so its kernels a second time.
            for kernel in () if event.id in launched else event.kernels:
                launched.add(event.id)
                add_row(kernels, kernel.name, kernel.duration / 1e6 / calls, 1 / calls, shapes, outer[-1] or name, name)
        return {"operators": operators, "kernels": kernels}

    def finish(self, turns: list[Tables]) -> Profile:
        return {"turns": turns}

    def _save(self, path: str) -> None:
        self._profile.export_chrome_trace(path)
        if os.path.getsize(path) > _LARGE_TRACE_BYTES:
            with open(path, "rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=3) as packed:
                shutil.copyfileobj(plain, packed)
            os.remove(path)


def _callers(event: Any) -> Iterator[str]:
    while event.cpu_parent is not None:
        event = event.cpu_parent
        yield event.name

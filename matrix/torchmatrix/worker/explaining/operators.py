"""Profiles by operator and by kernel, with torch's own profiler."""

from __future__ import annotations

import gzip
import os
import re
import shutil
from typing import Any, Callable, Iterable

from torchmatrix.portable.messages import Profile, ProfileRow, Tables, Task
from torchmatrix.worker import patches
from torchmatrix.worker.explaining.kernels import mark_kernels, readable
from torchmatrix.worker.explaining.rows import add_row

_NO_OPERATOR = re.compile(r"cu(da)?[A-Z]\w+|Activity Buffer Request|.* (Module|Function) Loading|\[memory\]")
_DAY_NS = 86_400 * 10**9
_UNTIMED = "torchmatrix: untimed"
_LARGE_TRACE_BYTES = 10_000_000  # one above this is compressed, which trace viewers read too


class _Call:
    def __init__(self, event: Any) -> None:
        self.name, self.id, self.thread = readable(event.name()), event.correlation_id(), event.start_thread_id()
        self.start_s, self.end_s = _span(event)
        self.own_s, self.is_timed = self.end_s - self.start_s, self.name != _UNTIMED
        self.shapes = ", ".join(str(shape) for shape in event.shapes() if shape)
        self.caller = self.inside = ""


class Operators:
    def __init__(self, options: Any, task: Task) -> None:
        from torch import autograd, profiler

        mark_kernels()
        self._cpu = autograd.DeviceType.CPU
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
        # The raw events are read. torch's own summary takes three times as long, and older releases make it unasked.
        patches.replace_on(self._profile.profiler, "_parse_kineto_results", lambda _: lambda *_: [], needed_by=())
        self._profile.__exit__(None, None, None)
        if self._trace:
            self._save(self._trace)
            self._trace = None
        operators: dict[str, ProfileRow] = {}
        kernels: dict[str, ProfileRow] = {}
        events = self._profile.profiler.kineto_results.events()
        on_host = [each for each in events if each.device_type() == self._cpu and not each.linked_correlation_id()]
        by_id = {call.id: call for call in _nested(on_host)}
        for each in by_id.values():
            add_row(operators, each.name, each.own_s / calls, 1 / calls, each.shapes, each.inside, each.caller)
        stretches = {each.name() for each in on_host if not each.name().startswith("triton_")}
        for kernel in (each for each in events if each.device_type() != self._cpu):
            call, (start_s, end_s) = by_id.get(kernel.linked_correlation_id()), _span(kernel)
            if call and kernel.name() not in stretches:  # a marked stretch shows on the device too
                add_row(
                    kernels,
                    readable(kernel.name()),
                    (end_s - start_s) / calls,
                    1 / calls,
                    call.shapes,
                    call.inside or call.name,
                    call.name,
                )
        return {"operators": operators, "kernels": kernels}

    def finish(self, turns: list[Tables]) -> Profile:
        return {"turns": turns}

    def _save(self, path: str) -> None:
        self._profile.export_chrome_trace(path)
        if os.path.getsize(path) > _LARGE_TRACE_BYTES:
            with open(path, "rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=3) as packed:
                shutil.copyfileobj(plain, packed)
            os.remove(path)


def _span(event: Any) -> tuple[float, float]:
    """Return an event's start and end in seconds, within the day, so that no digit is lost."""
    start, length = (
        (event.start_ns(), event.duration_ns())
        if hasattr(event, "start_ns")
        else (1000 * event.start_us(), 1000 * event.duration_us())
    )
    start %= _DAY_NS
    return start / 1e9, (start + length) / 1e9


def _nested(events: Iterable[Any]) -> list[_Call]:
    """Return the calls with their own time. The CUDA runtime only launches or waits, so its time is its caller's."""
    named = (_Call(each) for each in events if not each.is_async() and not _NO_OPERATOR.fullmatch(each.name()))
    found: list[_Call] = []
    stack: list[_Call] = []
    for call in sorted(named, key=lambda each: (each.thread, each.start_s, -each.end_s)):
        while stack and (
            stack[-1].thread != call.thread or stack[-1].end_s < call.end_s or stack[-1].end_s <= call.start_s
        ):
            stack.pop()
        if stack:
            outer = stack[-1]
            outer.own_s -= call.own_s
            call.caller = outer.name if outer.name.startswith("aten::") else outer.caller
            call.inside, call.is_timed = outer.inside or call.caller, outer.is_timed
        stack.append(call)
        found += [call] if call.is_timed else []
    return found

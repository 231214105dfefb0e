"""Counts what Dynamo does: graphs, breaks, recompiles and giving up. A program that compiles nothing pays nothing."""

from __future__ import annotations

import contextlib
import dis
import linecache
import logging
import os
import re
import sys
from time import perf_counter
from typing import Any

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.patches import after_import
from torchmatrix.worker.process import compiler_caches
from torchmatrix.worker.process.failures import users_place
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST = 2000  # events
_LONGEST = 300
_IN_A_GUARD = re.compile(r"#\s*(\S+\.py):(\d+) in ")
_PHASES = {
    "entire_frame_compile": "Dynamo and the back end",
    "backend_compile": "the back end",
    "inductor_compile": "Inductor",
    "entire_backward_compile": "the backward pass",
}
_watching: list[Watcher] = []  # the last is in charge, as cases may share a process


class Watcher(BaseWatcher):
    """With the option `cold`, compilers start from empty caches. `trace` is a folder for TORCH_TRACE."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self.events: list[dict[str, Any]] = []
        self.breaks: dict[tuple[str, int], str] = {}
        self.guards: dict[str, tuple[str, int]] = {}  # where the value behind each was first used
        self.gave_up, self.depth = False, 0
        self._before = _counts()
        if options.get("cold"):
            compiler_caches.start_empty(os.environ[SCRATCH])
        if "trace" in options:
            os.environ["TORCH_TRACE"] = options["trace"]
            if logs := sys.modules.get("torch._logging._internal"):
                logs.LOG_TRACE_HANDLER = None  # type: ignore[attr-defined]
                logs._init_logs()
        if not _watching:
            after_import("torch._dynamo", _adopt)
        _watching[:] = [self]

    def note_break(self, stack: Any, reason: object) -> None:
        file, line, _ = users_place((each.filename, each.lineno) for each in stack or ()) or ("", 0, "")
        self.breaks.setdefault((file, line), _first_line(reason))

    def read(self) -> Any:
        if not self.events:
            return {"can_compile": hasattr(sys.modules.get("torch"), "compile")}
        counts = {name: count - self._before.get(name, 0) for name, count in _counts().items()}
        return {
            "events": self.events,
            "breaks": [[*place, reason] for place, reason in self.breaks.items()],
            "gave_up": self.gave_up,
            "graphs": counts["graphs"],
            "skipped_cuda_graphs": counts["skipped_cuda_graphs"],
            "kernels": getattr(sys.modules.get("torch._inductor.metrics"), "generated_kernel_count", 0),
            "phases_s": {_PHASES[name]: counts[name] for name in _PHASES if counts.get(name)},
        }


def _counts() -> dict[str, Any]:
    utils: Any = sys.modules.get("torch._dynamo.utils")
    if utils is None:
        return {}
    found = {
        "graphs": utils.counters["stats"]["unique_graphs"],
        "skipped_cuda_graphs": utils.counters["inductor"]["cudagraph_skips"],
    }
    with contextlib.suppress(AttributeError):
        found.update(utils.calculate_time_spent())
    return found


class _GivingUp(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _watching[-1].gave_up |= "hit config." in str(record.msg)


def _adopt(dynamo: Any) -> None:
    frames = dynamo.convert_frame
    if not hasattr(dynamo, "is_compiling") or not hasattr(frames, "_compile"):  # the first is the preview in 1.13
        return
    if getattr(dynamo.config, "report_guard_failures", True) is False:
        dynamo.config.report_guard_failures = True
    logging.getLogger(frames.__name__).addHandler(_GivingUp(logging.WARNING))
    frames._compile = _noting_compiles(dynamo, frames._compile)
    real_count, real_guards = dynamo.exc.Unsupported.add_to_stats, dynamo.guards.CheckFunctionManager.__init__

    def add_to_stats(error: Any, category: str = "unimplemented") -> None:
        real_count(error, category)
        if category == "graph_break":
            _watching[-1].note_break(getattr(error, "real_stack", None), error.msg)

    def make_guards(manager: Any, *arguments: Any, **options: Any) -> None:
        for graph in (each for each in (*arguments, *options.values()) if hasattr(each, "guards")):
            for guard in graph.guards or ():
                if place := users_place(
                    (each.filename, each.lineno) for each in getattr(guard, "user_stack", None) or ()
                ):
                    _watching[-1].guards.setdefault(_plain(guard.name), place[:2])
        real_guards(manager, *arguments, **options)

    dynamo.exc.Unsupported.add_to_stats, dynamo.guards.CheckFunctionManager.__init__ = add_to_stats, make_guards


def _noting_compiles(dynamo: Any, real: Any) -> Any:
    failures_seen: dict[Any, int] = {}

    def compile_frame(code: Any, *arguments: Any, **options: Any) -> Any:
        watcher, reasons = _watching[-1], getattr(dynamo.utils, "graph_break_reasons", [])
        event = {"at_s": watcher.around.now_s(), "is_eager": False, "is_nested": bool(watcher.depth)}
        known, watcher.depth, began = len(reasons), watcher.depth + 1, perf_counter()
        try:
            return real(code, *arguments, **options)
        except Exception as error:
            event["is_eager"] = True
            if getattr(error, "real_stack", None) and not watcher.gave_up:
                watcher.note_break(error.real_stack, error)  # type: ignore[attr-defined]
            raise
        finally:
            watcher.depth -= 1
            for each in reasons[known:]:
                watcher.note_break(each.user_stack, each.reason)
            failed = dynamo.utils.guard_failures.get(code, [])
            new, failures_seen[code] = failed[failures_seen.get(code, 0) :], len(failed)
            guard = {"guard": _guard(watcher, code, str(new[0]))} if new else {}
            if len(watcher.events) < _MOST:
                seconds = watcher.around.now_s() - event["at_s"]
                watcher.events.append(
                    {**event, **guard, "seconds": seconds, "import_s": perf_counter() - began - seconds}
                )

    return compile_frame


def _guard(watcher: Watcher, code: Any, reason: str) -> list[Any]:
    """Return a failed guard, with the user's line that used the value in it."""
    text = _plain(
        re.sub(r"^\d+/\d+(_\d+)?: ", "", _first_line(reason)).partition(" #")[0].partition("(HINT")[0].strip()
    )
    named = max(
        (name for name in watcher.guards if name and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)),
        key=len,
        default="",
    )
    said = users_place(
        (os.path.abspath(file), int(line)) for file, line in _IN_A_GUARD.findall(reason)[:1] if os.path.isfile(file)
    )
    place = watcher.guards.get(named) or said or users_place([(code.co_filename, _line_using(code, text))]) or ("", 0)
    return [*place[:2], text]


def _line_using(code: Any, guard: str) -> int:
    """Return the first line of a frame that has a name from a guard, or else the frame's own."""
    names = sorted(re.findall(r"[A-Za-z_][\w.]*", guard), key=len, reverse=True)
    lines = sorted({line for _, line in dis.findlinestarts(code) if line})
    found = (
        line
        for name in names
        for line in lines
        if re.search(rf"\b{re.escape(name)}\b", linecache.getline(code.co_filename, line))
    )
    return int(next(found, code.co_firstlineno))


def _plain(source: str) -> str:
    """Return a value's name as the user would write it."""
    source = re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", source)
    return re.sub(r"\b[LG]\['(\w+)'\]", r"\1", source)


def _first_line(reason: object) -> str:
    return next(iter(str(reason).strip().splitlines()), "")[:_LONGEST]

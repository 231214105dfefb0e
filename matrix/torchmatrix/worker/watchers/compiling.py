"""Counts what torch.compile does: graphs, breaks, recompiles and reaching their limit. It imports nothing itself.

Exporting runs Dynamo too, in some releases and modes only. That is no compilation, and is left out.
"""

from __future__ import annotations

import dis
import inspect
import linecache
import logging
import os
import re
import sys
from time import perf_counter
from typing import Any

from torchmatrix.portable.messages import Place
from torchmatrix.portable.names import SCRATCH, UNSEEN
from torchmatrix.worker import events, patches
from torchmatrix.worker.process import compiler_caches, dynamo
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
_NEEDED_BY = ("compile",)
_watching: list[Watcher] = []  # only the current case's, as cases may share a process
_failures_seen: dict[Any, int] = {}  # by a frame's code: how many of its guards' failures are noted


class Watcher(BaseWatcher):
    """With the option `cold`, compilers start from empty caches. `trace` is a folder for TORCH_TRACE."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self.events: list[dict[str, Any]] = []
        self.breaks: dict[tuple[str, int], str] = {}
        self.guards: dict[str, tuple[str, int]] = {}  # where the value behind each was first used
        self.gave_up, self.depth, self.graphs = False, 0, 0
        self._before, self._wants_cuda_graphs = _counts(), False
        events.COMPILE.subscribe(self._on_compile, needed_by=_NEEDED_BY)
        if options.get("cold"):
            compiler_caches.start_empty(os.environ[SCRATCH])
        if "trace" in options:
            os.environ["TORCH_TRACE"] = options["trace"]
            if logs := sys.modules.get("torch._logging._internal"):
                vars(logs).update(LOG_TRACE_HANDLER=None)
                logs._init_logs()
        if not _watching:
            dynamo.on_import(_patch_dynamo)
        _watching[:] = [self]

    def forked(self) -> None:
        self.events, self.breaks, self.gave_up, self.graphs, self._before = [], {}, False, 0, _counts()

    def note_break(self, stack: Any, reason: object) -> None:
        file, line, _ = _place_in(stack) or ("", 0, "")
        self.breaks.setdefault((file, line), _first_line(reason))

    def read(self) -> Any:
        events.COMPILE.unsubscribe(self._on_compile)
        if not self.events:
            return {}
        counts = {name: count - self._before.get(name, 0) for name, count in _counts().items()}
        return {
            "events": self.events,
            "breaks": [[*place, reason] for place, reason in self.breaks.items()],
            "gave_up": self.gave_up,
            "graphs": self.graphs,
            "skipped_cuda_graphs": counts.get("skipped_cuda_graphs", 0) if self._counts_skips() else None,
            "kernels": patches.find("torch._inductor.metrics:generated_kernel_count", needed_by=()) or 0,
            "phases_s": {_PHASES[name]: counts[name] for name in _PHASES if counts.get(name)},
        }

    def _on_compile(self, call: events.Call) -> events.Listening:
        self._wants_cuda_graphs |= _asks_for_cuda_graphs(**call.options)
        yield

    def _counts_skips(self) -> bool:
        """Return whether the count of skipped CUDA graphs is true. Releases before 2.4 skip them without counting."""
        is_wanted = self._wants_cuda_graphs or patches.find("torch._inductor.config:triton.cudagraphs", needed_by=())
        counter = patches.find("torch._inductor.cudagraph_utils:log_cudagraph_skip_and_bump_counter", needed_by=())
        if is_wanted and not counter:
            patches.note_missing("skipped CUDA graphs", needed_by=_NEEDED_BY, why=UNSEEN)
        return bool(counter or not is_wanted)


def _asks_for_cuda_graphs(mode: Any = None, backend: Any = None, options: Any = None, **_: Any) -> bool:
    is_set = isinstance(options, dict) and options.get("triton.cudagraphs")
    return bool(is_set) or mode in ("reduce-overhead", "max-autotune") or backend == "cudagraphs"


def _counts() -> dict[str, Any]:
    counters = patches.find("torch._dynamo:utils.counters", needed_by=_NEEDED_BY)
    if counters is None:
        return {}
    phases_s = patches.find("torch._dynamo:utils.calculate_time_spent", needed_by=()) or dict  # from 2.4 on
    return {
        "skipped_cuda_graphs": counters["inductor"]["cudagraph_skips"],
        **phases_s(),
    }


def _graphs() -> int:
    counters = patches.find("torch._dynamo:utils.counters", needed_by=_NEEDED_BY)
    return int(counters["stats"]["unique_graphs"]) if counters is not None else 0


class _RecompileLimit(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _watching[-1].gave_up |= "hit config." in str(record.msg)


def _patch_dynamo(module: Any) -> None:
    if getattr(module.config, "report_guard_failures", True) is False:
        module.config.report_guard_failures = True  # not a patch
    logging.getLogger("torch._dynamo.convert_frame").addHandler(_RecompileLimit(logging.WARNING))
    patches.replace("torch._dynamo:convert_frame._compile", patches.around(_on_frame), needed_by=_NEEDED_BY)
    patches.replace("torch._dynamo:exc.Unsupported.add_to_stats", patches.around(_on_break), needed_by=_NEEDED_BY)
    # Without it, a guard's line is found in the guard's text.
    patches.replace("torch._dynamo:guards.CheckFunctionManager.__init__", patches.around(_on_guards), needed_by=())


def _on_break(real: Any, error: Any, category: str = "unimplemented") -> None:
    real(error, category)
    if category == "graph_break" and not dynamo.is_exporting():
        _watching[-1].note_break(getattr(error, "real_stack", None), error.msg)


def _on_guards(real: Any, /, *arguments: Any, **options: Any) -> None:
    for graph in (each for each in (*arguments[1:], *options.values()) if hasattr(each, "guards")):
        for guard in graph.guards or ():
            if place := _place_in(getattr(guard, "user_stack", None)):
                _watching[-1].guards.setdefault(_plain(guard.name), place[:2])
    real(*arguments, **options)


def _place_in(stack: Any) -> Place | None:
    return users_place((each.filename, each.lineno) for each in stack or ())


def _on_frame(real: Any, code: Any, /, *arguments: Any, **options: Any) -> Any:
    """Note one compilation, with the graph breaks in it and the failed guard that has caused it."""
    if dynamo.is_exporting() or inspect.signature(real).bind(code, *arguments, **options).arguments.get("export"):
        return real(code, *arguments, **options)
    watcher, graphs = _watching[-1], _graphs()
    event = {"at_s": watcher.around.now_s(), "is_eager": False, "is_nested": bool(watcher.depth)}
    known, watcher.depth, began = len(_break_reasons()), watcher.depth + 1, perf_counter()
    try:
        return real(code, *arguments, **options)
    except Exception as error:
        event["is_eager"] = True
        if getattr(error, "real_stack", None) and not watcher.gave_up:
            watcher.note_break(error.real_stack, error)  # type: ignore[attr-defined]
        raise
    finally:
        watcher.depth -= 1
        watcher.graphs += 0 if watcher.depth else _graphs() - graphs
        for each in _break_reasons()[known:]:
            watcher.note_break(each.user_stack, each.reason)
        failed = (patches.find("torch._dynamo:utils.guard_failures", needed_by=_NEEDED_BY) or {}).get(code, [])
        new, _failures_seen[code] = failed[_failures_seen.get(code, 0) :], len(failed)
        guard = {"guard": _guard(watcher, code, str(new[0]))} if new else {}
        if len(watcher.events) < _MOST:
            seconds = watcher.around.now_s() - event["at_s"]
            watcher.events.append({**event, **guard, "seconds": seconds, "import_s": perf_counter() - began - seconds})


def _break_reasons() -> Any:
    return patches.find("torch._dynamo:utils.graph_break_reasons", needed_by=_NEEDED_BY) or ()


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
    in_text = users_place(
        (os.path.abspath(file), int(line)) for file, line in _IN_A_GUARD.findall(reason)[:1] if os.path.isfile(file)
    )
    place = (
        watcher.guards.get(named) or in_text or users_place([(code.co_filename, _line_using(code, text))]) or ("", 0)
    )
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

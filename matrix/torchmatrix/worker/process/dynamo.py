"""Keeps our hooks out of what `torch.compile` traces, so that a program compiles the graphs that it always does.

Nothing here imports Dynamo. Until the program does, the functions below do next to nothing.
"""

from __future__ import annotations

import functools
import re
import sys
import traceback
from typing import Any, Callable, TypeVar

from torchmatrix.worker import patches

F = TypeVar("F", bound=Callable[..., Any])
_NEEDED_BY = ("result", "compile", "memory", "time")  # a hook that Dynamo traces changes the program's graphs
_EXPORTS = re.compile(r"torch\.(_?export|onnx)\b.*:.*export")  # a module, and a function in it
_skipped: set[Any] = set()
on_first_use: list[Callable[[], Any]] = []
_skip_code: Callable[[Any], Any] = id  # Dynamo's, once it is used


def is_tracing() -> bool:
    return False


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


# Calls a function unseen by Dynamo. Where it is tracing, that breaks the graph, as reading a clock does anyway.
untraced = _call


def never_compiled(function: F) -> F:
    """Mark a hook whose own frame Dynamo must leave alone, while it still compiles what the hook calls."""
    if function.__code__ not in _skipped:
        _skipped.add(function.__code__)
        _skip_code(function.__code__)
    return function


def on_import(adopt: Callable[[Any], None]) -> None:
    """Call a function on Dynamo when it is imported, unless it is the preview in 1.13."""
    patches.after_import(
        "torch._dynamo", lambda dynamo: None if sys.modules["torch"].__version__.startswith("1.") else adopt(dynamo)
    )


@functools.lru_cache(maxsize=None)
def watch() -> None:
    """Wait for Dynamo's first use. Optimizers import it in some releases only, so the import must cost nothing."""
    path = "torch._dynamo:eval_frame.OptimizeContext.__init__"
    on_import(lambda _: patches.replace(path, _noting_use, needed_by=_NEEDED_BY))


def _noting_use(real: Any) -> Any:
    def init(*arguments: Any, **options: Any) -> None:
        if not is_used():
            _hide_hooks()
            for each in on_first_use:
                each()
        real(*arguments, **options)

    return init


def _hide_hooks() -> None:
    global is_tracing, untraced, _skip_code
    public = getattr(getattr(sys.modules["torch"], "compiler", None), "is_dynamo_compiling", None)  # from 2.3 on
    is_tracing = public or patches.find("torch._dynamo:is_compiling", needed_by=_NEEDED_BY) or is_tracing
    _skip_code = patches.find("torch._dynamo:eval_frame.skip_code", needed_by=_NEEDED_BY) or _skip_code
    for code in _skipped:
        _skip_code(code)
    if disable := patches.find("torch._dynamo:disable", needed_by=_NEEDED_BY):
        untraced = disable(_call)


def is_used() -> bool:
    return untraced is not _call


def is_exporting() -> bool:
    """Return whether torch.export or ONNX's exporter is running. Only some of their modes trace with Dynamo."""
    frames = traceback.walk_stack(sys._getframe())
    return any(_EXPORTS.match(f"{each.f_globals.get('__name__')}:{each.f_code.co_name}") for each, _ in frames)


def frames_compiled() -> int:
    counters = patches.find("torch._dynamo:utils.counters", needed_by=["compile"])
    return int(counters["frames"]["total"]) if counters is not None else 0

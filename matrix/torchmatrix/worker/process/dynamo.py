"""Keeps our hooks out of what `torch.compile` traces, so that a program compiles the graphs that it always does.

Nothing here imports Dynamo. Until the program does, the functions below do next to nothing.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, TypeVar

from torchmatrix.worker import patches

F = TypeVar("F", bound=Callable[..., Any])
_skipped: set[Any] = set()
_adopted: list[Any] = []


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
        for dynamo in _adopted:
            dynamo.eval_frame.skip_code(function.__code__)
    return function


@functools.lru_cache(maxsize=None)
def watch() -> None:
    """Prepare for Dynamo's import. Optimizers load it in some releases only, so nothing costs more until it is used."""
    patches.after_import("torch._dynamo", _adopt)


def _adopt(dynamo: Any) -> None:
    global is_tracing
    if not hasattr(dynamo, "is_compiling") or dynamo in _adopted:  # the first is the preview in 1.13
        return
    compiler = getattr(sys.modules["torch"], "compiler", None)
    is_tracing = getattr(compiler, "is_dynamo_compiling", dynamo.is_compiling)
    _adopted.append(dynamo)
    for code in _skipped:
        dynamo.eval_frame.skip_code(code)
    context = dynamo.eval_frame.OptimizeContext
    real = context.__init__

    def first_used(*arguments: Any, **options: Any) -> None:
        global untraced
        untraced, context.__init__ = dynamo.disable(_call), real
        real(*arguments, **options)

    context.__init__ = first_used


def is_used() -> bool:
    return untraced is not _call


def frames_compiled() -> int:
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["frames"]["total"]) if utils else 0

"""Finds what a case's callable holds."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Iterator

from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.callables.fingerprint import leaves

MOST_REACHED = 20_000
_MAX_DEPTH = 6


def reachable(value: Any, seen: set[int], depth: int = 0) -> Iterator[Any]:
    """Yield the data and iterators that a callable can get at through its closure, defaults and globals."""
    import torch

    if isinstance(value, (torch.Tensor, int, float, Iterator)):
        yield value
        if not isinstance(value, Iterator):
            return
    if id(value) in seen or depth > _MAX_DEPTH or isinstance(value, (Bench, type, str)) or inspect.ismodule(value):
        return
    seen.add(id(value))
    if type(value).__module__ == "numpy":
        yield from (leaf for _, leaf in leaves(value))
    for inner in _held_by(value):
        yield from reachable(inner, seen, depth + 1)


def _held_by(value: Any) -> list[Any]:
    import torch

    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, torch.utils.data.DataLoader):
        return [value.dataset]
    if isinstance(value, torch.utils.data.Dataset):
        return list(vars(value).values())
    if inspect.isroutine(value) and hasattr(value, "__self__"):
        return [value.__self__, getattr(value, "__func__", None)]
    owner = value.__module__ if inspect.isfunction(value) else type(value).__module__
    if (owner or "").partition(".")[0] == "torch":
        # torch's own attributes and constants differ between releases without being inputs.
        return [getattr(value, "__wrapped__", None)]
    if not inspect.isfunction(value):
        return list(getattr(value, "__dict__", {}).values())
    held = [*(value.__defaults__ or ()), *(value.__globals__.get(name) for name in _names(value.__code__))]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # not bound yet
            held.append(cell.cell_contents)
    return held


def _names(code: Any) -> list[str]:
    return [*code.co_names, *(name for inner in code.co_consts if inspect.iscode(inner) for name in _names(inner))]

"""Tells how many items a loop will get, and what an item would be after skipped passes. No data is read to skip it."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
from typing import Any, Callable, NamedTuple

_RANGE_ITERATORS = (type(iter(range(0))), type(iter(range(1 << 70))))


class Items(NamedTuple):
    length: int | None = None
    moved: Callable[[Any, int], Any] = lambda item, skipped: item


def items_of(iterable: Any) -> Items:
    """Call this before the first item is taken."""
    with contextlib.suppress(Exception):  # the user's objects may do anything when they are looked at
        return _items_of(iterable)
    return Items()


def _items_of(source: Any) -> Items:
    kind: Any = type(source)
    if kind is range or kind in _RANGE_ITERATORS:
        stride = (source if kind is range else source.__reduce__()[1][0]).step
        return Items(operator.length_hint(source), lambda item, skipped: item + skipped * stride)
    if kind is itertools.count:
        stride = int([*repr(source)[:-1].split(","), "1"][1])
        return Items(None, lambda item, skipped: item + skipped * stride)
    if kind is enumerate:
        inner = items_of(source.__reduce__()[1][0])
        return Items(inner.length, lambda item, skipped: (item[0] + skipped, inner.moved(item[1], skipped)))
    if kind is zip:
        parts = [items_of(each) for each in source.__reduce__()[1]]
        length = min((each.length for each in parts if each.length is not None), default=None)
        return Items(length, lambda item, skipped: tuple(p.moved(each, skipped) for p, each in zip(parts, item)))
    if bar := _progress_bar(source):
        inner = items_of(bar[0].iterable)
        return inner if inner.length is not None or not bar[0].total else inner._replace(length=int(bar[0].total))
    if frame := getattr(source, "gi_frame", None):  # as a wrapped loader's `__iter__` gives
        is_iter = frame.f_code.co_name == "__iter__"
        return Items(len(frame.f_locals["self"]) if is_iter else None)
    if kind.__module__ == "torch.utils.data.dataloader":
        return Items(len(source._index_sampler))  # the loader's own `len` would change how it warns
    return Items(operator.length_hint(source) or None)


def _progress_bar(source: Any) -> list[Any]:
    owner = source.gi_frame.f_locals.get("self") if getattr(source, "gi_frame", None) else source
    return [owner] if "tqdm" in sys.modules and isinstance(owner, sys.modules["tqdm"].std.tqdm) else []

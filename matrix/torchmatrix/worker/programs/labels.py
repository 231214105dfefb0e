"""Names what a timer is timing at the moment, by the variables of the loops around it."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any, Collection, Iterator, Mapping

from torchmatrix.worker.process.failures import outwards
from torchmatrix.worker.programs.rewriting import Loop

MOST_LABELS = 40  # a loop with more values runs over data, not over things to compare
_LONGEST = 40


def label(frame: FrameType | None, loops: Mapping[str, list[Loop]], started_in: Collection[int]) -> str:
    """Return the label. `started_in` holds the lines that led to the timer's start, which must be in the loop too."""
    words: list[str] = []
    for outer, file, line in outwards(frame):
        for loop in reversed(loops.get(file, ())):
            is_around = loop.variables and loop.first_line <= line <= loop.last_line
            if is_around and any(loop.first_line <= start <= loop.last_line for start in started_in):
                words[:0] = _words({name: outer.f_locals.get(name) for name in loop.variables})
    return ", ".join(words)


def tell_apart(labels: Collection[str]) -> bool:
    """Return whether labels name different things, and do not just count passes."""
    numbers = {text.rpartition("=")[2] for text in labels}
    counts = any(numbers == {str(start + n) for n in range(len(labels))} for start in (0, 1)) and len(labels) > 2
    return 1 < len(labels) <= MOST_LABELS and not counts


def _words(values: Mapping[str, Any]) -> list[str]:
    names = [value[:_LONGEST] for value in values.values() if type(value) is str]
    return names or [word[:_LONGEST] for name, value in values.items() for word in _word(name, value)]


def _word(name: str, value: Any) -> Iterator[str]:
    numbers = value if type(value) in (tuple, list) and 0 < len(value) <= 6 else [value]
    if all(type(each) in (bool, int, float) for each in numbers):
        yield f"{name}={value}"
    elif inspect.isroutine(value) or inspect.isclass(value):
        yield getattr(value, "__name__", name)
    elif type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device", "memory_format"):
        yield str(value)
    elif hasattr(type(value), "forward"):
        yield type(value).__name__

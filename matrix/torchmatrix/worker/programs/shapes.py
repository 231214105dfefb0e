"""Notes the shapes of what a program gives its model, since a step on other shapes is other work."""

from __future__ import annotations

import sys
from typing import Any

_MOST_CALLS = 50


class InputShapes:
    def __init__(self) -> None:
        self.seen: list[list[int]] = []  # of the largest tensor in each call

    def note(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if len(self.seen) < _MOST_CALLS:
            given = (each for each in (*arguments, *options.values()) if isinstance(each, sys.modules["torch"].Tensor))
            plain = [each for each in given if not getattr(each, "is_nested", False) and hasattr(each, "shape")]
            if plain:
                self.seen.append([int(size) for size in max(plain, key=lambda each: each.numel()).shape])

"""A program's text, as it runs and as its user knows it."""

from __future__ import annotations

from typing import NamedTuple


class ScriptText(NamedTuple):
    code: str
    shown: list[str]  # the same lines as the user wrote them
    cells: list[int]  # each line's cell, counting code cells from 1; empty for a plain script
    skipped: list[str]
    future_flags: int = 0  # for `compile`: a notebook may import from `__future__` in any cell
    file: str = ""  # where the code is, if not in the case's own file

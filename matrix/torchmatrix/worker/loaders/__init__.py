"""Loads cases, one module for each way. A target source names its module in `Case.loader`.

The loader of a callable has `run(task, bench, body)`: it sets the case up, and returns `body(what set-up made)`.
The loader of a program has `prepare(task, main, recorder)`, which returns the text to run.
One whose cases only a worker can find has `list_cases(task)`.
"""

from __future__ import annotations

import importlib
from typing import Any


def loader(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")

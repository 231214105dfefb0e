"""Loads cases, one module for each way. A target source names its module in `Case.loader`.

The loader of a callable has `find(task, bench)`.
The loader of a program has `read(path)` and `prepare(path, main, recorder)`.
"""

from __future__ import annotations

import importlib
from typing import Any


def loader(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")

"""Compares absolute paths as text."""

from __future__ import annotations

import os
from typing import Iterable


def is_below(path: str, folder: str) -> bool:
    """Return whether a path is a folder or lies in it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def is_below_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_below(path, folder) for folder in folders)

"""Folders that ship with the package, and the cache."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent

COMPILED = "compiled"  # in the cache: what the compilers of running runs keep


def shipped(name: str) -> Path:
    """Return the folder `cases` or `templates`: inside the package in a wheel, at the top of a checkout."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parents[1] / name


def cache_folder() -> Path:
    moved = os.environ.get("TORCHMATRIX_CACHE")
    return Path(moved).expanduser().absolute() if moved else platformdirs.user_cache_path("torchmatrix")

"""Finds the Pythons of this machine, and chooses one for a set of releases."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from torchmatrix.errors import InputError
from torchmatrix.resources import cache_folder

RUNNING = f"3.{sys.version_info.minor}"
# Workers need 3.8. The upper end only bounds searches.
KNOWN = tuple(f"3.{minor}" for minor in range(8, 20))
# The only one that every release from 1.13 on has wheels for, so its environments serve the most runs.
_WIDEST = "3.11"
_DESCRIBE = """
import importlib.metadata, json, sys
numpy = next((found.version for found in importlib.metadata.distributions(name="numpy")), None)
print(json.dumps(["%d.%d" % sys.version_info[:2], numpy]))
"""
_DESCRIBE_TIMEOUT_S = 30


def parse_python(text: str) -> str:
    match = re.fullmatch(r"(?:c?python|py|cp)?(3)\.?([0-9]{1,2})(?:\.[0-9]+)?", text.strip().lower())
    if not match or (python := f"3.{match[2]}") not in KNOWN:
        raise InputError(f"{text!r} is not a Python that torchmatrix can run. Give a version from 3.8 on, like 3.11.")
    return python


def in_order(pythons: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(pythons), key=KNOWN.index))


@functools.cache
def find(python: str) -> str | None:
    """Return the path of a CPython of that version: ours, or one on PATH, in pyenv or in uv's store."""
    if python == RUNNING and "t" not in sys.abiflags:
        return sys.executable
    from python_discovery import DiskCache, get_interpreter

    found = get_interpreter(
        f"cpython{python}",
        try_first_with=_inactive_in_pyenv(python),
        cache=DiskCache(root=cache_folder() / "pythons"),
        predicate=lambda info: not info.free_threaded,
    )
    return found.executable if found else None


def _inactive_in_pyenv(python: str) -> list[str]:
    """Return pyenv's interpreters of a version, newest first. A search on PATH sees only the active ones."""
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    paths = map(str, versions.glob(f"{python}.*/bin/python"))
    return sorted(paths, key=lambda path: (len(path), path), reverse=True)


def choose(offers: Sequence[Collection[str]], preferred: Sequence[str]) -> list[str]:
    """Return a Python for each offer, with as few different ones as the offers allow."""
    chosen: dict[int, str] = {}
    while waiting := [place for place in range(len(offers)) if place not in chosen]:
        served = {python: sum(python in offers[place] for place in waiting) for python in KNOWN}
        best = _most_convenient([python for python in KNOWN if served[python] == max(served.values())], preferred)
        chosen |= {place: best for place in waiting if best in offers[place]}
    return [chosen[place] for place in range(len(offers))]


def _most_convenient(pythons: Sequence[str], preferred: Sequence[str]) -> str:
    for python in preferred:
        if python in pythons:
            return python
    ranked = sorted(pythons, key=lambda python: (python != _WIDEST, -KNOWN.index(python)))
    return next((python for python in ranked if find(python)), ranked[0])


def how_to_get(python: str) -> str:
    return f"Install it with `uv python install {python}` or `pyenv install {python}`, or put python{python} on PATH."


def current() -> str:
    """Return the interpreter that `current` stands for.

    The noxfile names the interpreter that started nox, since ours is then a session's own.
    """
    named = os.environ.get("TORCHMATRIX_CURRENT")
    return interpreter_at(os.path.abspath(os.path.expanduser(named))) if named else sys.executable


def interpreter_at(path: str) -> str:
    """Return the interpreter that a path stands for: itself, or a virtual or conda environment's."""
    place = Path(path)
    for candidate in (place / "bin" / "python", place / "bin" / "python3", place / "python", place):
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return str(candidate)
    if place.is_dir():
        raise InputError(f"{path} has no working bin/python. Give a virtual environment, an interpreter or a wheel.")
    raise InputError(f"{path} is neither an interpreter that can be run nor a wheel.")


def describe(interpreter: str) -> tuple[str | None, str | None]:
    """Return an existing interpreter's versions of Python and numpy. Its worker reports it if it does not run."""
    try:
        command = [interpreter, "-B", "-c", _DESCRIBE]
        answer = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_DESCRIBE_TIMEOUT_S)
        python, numpy = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, ValueError, TypeError, IndexError, subprocess.TimeoutExpired):
        return None, None
    return python, numpy

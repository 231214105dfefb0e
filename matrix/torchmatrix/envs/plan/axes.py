"""Reads --vary: the axes that columns are crossed with."""

import csv
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.utils import canonicalize_name

from torchmatrix.envs.plan.extras import pin
from torchmatrix.envs.pythons import parse_python
from torchmatrix.errors import InputError
from torchmatrix.privacy import is_secret, scrub

_KINDS = ("env", "with", "python", "threads", "git", "lock")
_FORMS = "env.NAME=A,B, threads=1,2, python=3.10,3.11, with.numpy=1.24,1.26, git=main,HEAD or lock=old.txt,new.txt"
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LONGEST_LABEL = 40
_MAX_THREADS = 4096


@dataclass(frozen=True)
class Setting:
    """One value of one axis."""

    kind: Literal["env", "with", "python", "threads", "git", "lock"]
    name: str
    value: str  # for "with", the requirement that forces it
    label: str  # its part of a column's id


def parse_axes(texts: Sequence[str]) -> list[list[Setting]]:
    axes = [_axis(text) for text in texts]
    keys = [(axis[0].kind, axis[0].name) for axis in axes]
    for key in keys:
        if keys.count(key) > 1:
            raise InputError(f"--vary names {key[1]} twice. Give all its values at once, separated by commas.")
    return axes


def _axis(text: str) -> list[Setting]:
    key, _, listed = text.partition("=")
    kind, _, name = key.strip().partition(".")
    kind = kind.lower()
    if kind not in _KINDS or bool(name) != (kind in ("env", "with")):
        raise InputError(f"--vary cannot vary {key!r}. {_advice(key.strip())}")
    values = _values(key, listed)
    if kind == "env":
        return [_variable(name, value, place) for place, value in enumerate(values, start=1)]
    if kind == "git":
        return [Setting("git", kind, ref, f"git={ref}") for ref in values]
    if kind == "lock":
        return [Setting("lock", kind, path, f"lock={_shortened(scrub(path))}") for path in values]
    values = [word for value in values for word in value.split()]
    if kind == "with":
        name = canonicalize_name(name)
        return [Setting("with", name, pin(name, value, newest_patch=True), f"{name}={value}") for value in values]
    if kind == "python":
        return [Setting("python", kind, python, f"python={python}") for python in map(parse_python, values)]
    return [_threads(value) for value in values]


def _advice(key: str) -> str:
    if near := difflib.get_close_matches(key.lower(), ("python", "threads", "git", "lock"), n=1, cutoff=0.75):
        return f"Did you mean {near[0]}?"
    return f"Did you mean env.{key}?" if key.isupper() and _VARIABLE.fullmatch(key) else f"Give {_FORMS}."


def _values(key: str, listed: str) -> list[str]:
    """Split an axis's values. Double quotes keep a comma inside one."""
    try:
        values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True))]
    except csv.Error:
        values = []
    if not any(values) or not listed.isprintable():
        raise InputError(f"--vary {key} has no usable values. Give {_FORMS}.")
    return values


def _variable(name: str, value: str, place: int) -> Setting:
    if not _VARIABLE.fullmatch(name):
        raise InputError(f"{name!r} is not the name of an environment variable.")
    shown = f"(value {place})" if is_secret(name) else _shortened(scrub(value))
    return Setting("env", name, value, f"{name}={shown}")


def _shortened(text: str) -> str:
    return "..." + text[-_LONGEST_LABEL:] if len(text) > _LONGEST_LABEL else text


def _threads(value: str) -> Setting:
    if not re.fullmatch(r"[0-9]{1,4}", value) or not 1 <= int(value) <= _MAX_THREADS:
        raise InputError(f"--vary threads takes whole numbers from 1 to {_MAX_THREADS}, not {value!r}.")
    return Setting("threads", "threads", value, f"threads={int(value)}")

"""Reads specs as people type them. Nothing here asks an index."""

import difflib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from packaging.version import InvalidVersion, Version

from torchmatrix.errors import InputError

# Every release of torch, crossed with an axis or two, stays below this.
MAX_COLUMNS = 256
_LONGEST_SPEC = 4096
_FORMS = "2.4.0, 2.4, latest, 2.0..2.4, 2.4.0+cpu, nightly, conda:2.4.0, current, or the path of a Python or a wheel"
_BACKEND = re.compile(r"cpu|xpu|cu\d{2,3}|rocm\d+(\.\d+){0,2}", re.ASCII)
_NIGHTLY = re.compile(r"nightly(?:[-:=](\d{4})-?(\d\d)-?(\d\d))?", re.ASCII)
_POINT = re.compile(r"(?:(?:py)?torch(?:={1,3}|[-@]))?v?(\d[\w.]{0,40}?)(\.[*x])?", re.ASCII)
_LOCAL = re.compile(r"[a-z0-9]+(\.[a-z0-9]+)*")


@dataclass(frozen=True)
class Point:
    """One release: `exact`, or else the newest that starts with `prefix`."""

    exact: Version | None = None
    prefix: tuple[int, ...] = ()

    def __str__(self) -> str:
        return str(self.exact) if self.exact else ".".join(map(str, self.prefix)) or "latest"


@dataclass(frozen=True)
class Published:
    """A release, or with `last` a range of them."""

    first: Point
    last: Point | None = None
    backend: str | None = None
    conda: bool = False


@dataclass(frozen=True)
class Nightly:
    day: str | None = None  # "20260131"
    backend: str | None = None


@dataclass(frozen=True)
class Local:
    """An interpreter, a virtual environment or a wheel."""

    path: str


@dataclass(frozen=True)
class Current:
    """The interpreter that the user started us from."""


@dataclass(frozen=True)
class Named:
    name: str


Spec = Published | Nightly | Local | Current | Named


def parse_specs(texts: Sequence[str], names: Collection[str] = ()) -> list[Spec]:
    """Return every spec in the values of repeated --torch flags, in order."""
    words = [word for text in texts for word in _words(text, names)]
    if not words:
        raise InputError(f"No release of torch was named. Give {_FORMS}.")
    check_count(len(words))
    return [parse_spec(word, names) for word in words]


def parse_spec(word: str, names: Collection[str] = ()) -> Spec:
    if word in names:
        return Named(word)
    if len(word) > _LONGEST_SPEC or not word.isprintable():
        raise InputError(f"{word[:60]!r} is not a torch spec. Give {_FORMS}.")
    if spec := _keyword_or_version(word.lower()):
        return spec
    if _exists(word):
        # Not resolved: a virtual environment's python is a link, and its target has other packages.
        return Local(os.path.abspath(os.path.expanduser(word)))
    if os.sep in word or word.endswith(".whl"):
        raise InputError(f"There is no interpreter, virtual environment or wheel at {word!r}.")
    near = difflib.get_close_matches(word.lower(), ["latest", "current", "nightly", *names], n=1)
    advice = f"Did you mean {near[0]!r}?" if near else f"Give {_FORMS}."
    raise InputError(f"{word!r} is not a torch spec. {advice}")


def parse_backend(text: str) -> str:
    backend = text.strip().lower().removeprefix("+")
    if not _BACKEND.fullmatch(backend):
        raise InputError(f"{text!r} is not a backend. Give cpu, or a name from PyTorch's index such as cu126.")
    return backend


def check_count(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"That makes {columns} columns, and a run takes at most {MAX_COLUMNS}. Split it into several.")


def _exists(text: str) -> bool:
    return text.isprintable() and os.path.lexists(os.path.expanduser(text))


def _words(text: str, names: Collection[str]) -> list[str]:
    """Split at commas and spaces, except inside a name or a path that exists."""
    words = []
    for piece in [text.strip()] if _exists(text.strip()) else map(str.strip, text.split(",")):
        if piece in names or _exists(piece):
            words.append(piece)
        else:
            spaced = " ".join(piece.split())
            words += re.sub(r" ?(={1,3}|\.\.(?!/)) ?|(?<=conda:) ", r"\1", spaced).split()
    return words


def _keyword_or_version(word: str) -> Spec | None:
    if word == "current":
        return Current()
    conda = word.startswith("conda:")
    ends = [end.partition("+") for end in word.removeprefix("conda:").replace("..conda:", "..").split("..")]
    backends = {backend for _, plus, backend in ends if plus}
    if len(ends) > 2 or not all(map(_LOCAL.fullmatch, backends)):
        return None
    if len(ends) == 1 and not conda and (nightly := _NIGHTLY.fullmatch(ends[0][0])):
        return Nightly(_day(nightly), parse_backend(backends.pop()) if backends else None)
    points = [point for text, _, _ in ends if (point := _point(text))]
    if len(points) < len(ends):
        return None
    if len(backends) > 1:
        raise InputError(f"The ends of {word!r} are different kinds of build. Give both the same suffix.")
    return Published(points[0], points[1] if len(points) > 1 else None, backends.pop() if backends else None, conda)


def _day(nightly: re.Match[str]) -> str | None:
    if not nightly[1]:
        return None
    day = "".join(nightly.groups())
    try:
        date.fromisoformat(day)
    except ValueError:
        raise InputError(f"{nightly[0]!r} has no valid date. Write it like nightly-2026-01-31.") from None
    return day


def _point(text: str) -> Point | None:
    if text == "latest":
        return Point()
    match = _POINT.fullmatch(text)
    if not match:
        return None
    try:
        version = Version(match[1])
    except InvalidVersion:
        return None
    if len(version.release) < 3 and str(version) == version.base_version:
        return Point(prefix=version.release)
    return None if match[2] else Point(exact=version)

"""Tells what a release has under a dotted name, where that object comes from, and where else such a name is."""

from __future__ import annotations

import ast
import contextlib
import glob
import importlib
import inspect
import math
import os
import re
import sys
import warnings
from typing import Any, Iterator

from torchmatrix.portable.messages import Task
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks.resolving import look_up, only_raises

_MOST_HOMES = 4
# Torch's own tests and tracers, which have many functions named after those that they stand in for.
_STAND_INS = re.compile(r"\._?(testing\._internal|refs|prims|decomp|dynamo|inductor|onnx|numpy|meta\w+|vendor)\b")
_ANNOUNCES = re.compile(r"(?i)deprecat|renamed|in favou?r of")


def perform(link: Link, task: Task) -> Any:
    warnings.simplefilter("ignore")
    describe: Any = {"": _described, "homes": _homes, "owners": _owner}[task.get("group", "")]
    return {"names": {name: describe(name) for name in task["names"]}}


def _found(name: str) -> list[Any]:
    """Return the object in a list, which is empty if there is none."""
    with contextlib.suppress(Exception):
        found = look_up(name)
        return [] if only_raises(found) else [found]
    return []


def _described(name: str) -> dict[str, Any] | None:
    for found in _found(name):
        doc = inspect.getdoc(found) or "" if callable(found) else ""
        notices = [getattr(found, "__deprecated__", ""), *filter(_ANNOUNCES.search, doc.split("\n\n"))]
        described = {"origin": _origin(found), "notice": " ".join(map(str, notices)).strip(), "doc": doc}
        described["module"] = _needs_import(name)
        with contextlib.suppress(TypeError, ValueError):  # a module, a value, or a function written in C++
            described.update(_signature(found))
        return described
    return None


def _needs_import(name: str) -> str:
    """Return the module that holds a name, unless importing its top package loads that too.

    A module takes its place in `sys.modules` when its import ends, and so after all that it has imported.
    """
    words, order = name.split("."), list(sys.modules)
    inner = next((each for each in (".".join(words[:n]) for n in range(len(words), 1, -1)) if each in order), "")
    return inner if inner and order.index(inner) > order.index(words[0]) else ""


def _signature(function: Any) -> dict[str, Any]:
    every = [] if function is object.__init__ else list(inspect.signature(function).parameters.values())
    named = [each for each in every if each.name != "self" and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "parameters": [each.name for each in named],
        "positional": [each.name for each in named if each.kind != each.KEYWORD_ONLY],
        "defaults": {each.name: repr(each.default) for each in named if _is_literal(each.default)},
        "takes_any": any(each.kind == each.VAR_KEYWORD for each in every),
    }


def _is_literal(value: Any) -> bool:
    with contextlib.suppress(Exception):
        return type(ast.literal_eval(repr(value))) is type(value)
    return False


def _origin(value: Any) -> str:
    """Return the name under which it is defined, or an expression that needs no import."""
    if inspect.ismodule(value):
        return str(value.__name__)
    if isinstance(value, float) and (value == math.inf or math.isnan(value)):
        return f"math.{value}"
    if isinstance(value, tuple) and value and all(getattr(each, "__module__", "") == "builtins" for each in value):
        return f"({', '.join(each.__name__ for each in value)}{',' * (len(value) == 1)})"
    if _is_literal(value):
        return repr(value)
    word = getattr(value, "__qualname__", None) or getattr(value, "_name", "")
    name = f"{getattr(value, '__module__', '')}.{word}"
    return name.replace("builtins.", "") if any(each is value for each in _found(name)) else ""


def _homes(name: str) -> list[str]:
    """Return the other places that have a name's last word, with or without an underscore. Public ones come first."""
    word = name.rpartition(".")[2]
    words = sorted({word, word.lstrip("_"), f"_{word}"})
    top = look_up(name.partition(".")[0])
    modules = [each for each in list(sys.modules) if f"{each}.".startswith(f"{top.__name__}.")]
    loaded = [f"{each}.{own}" for each in modules for own in words if own in getattr(sys.modules[each], "__dict__", ())]
    places = [each for each in {*loaded, *_defining(top, words)} if not _STAND_INS.search(each.rpartition(".")[0])]

    def distance(place: str) -> Any:
        shared = sum(one == other for one, other in zip(place.split("."), name.split(".")))
        return "._" in place, -shared, len(place), place

    homes: dict[int, str] = {}
    for place in sorted(places, key=distance)[: 4 * _MOST_HOMES]:
        for found in _found(place):
            homes.setdefault(id(found), place)
    return list(homes.values())[:_MOST_HOMES]


def _owner(package: str) -> str:
    """Return the distribution that has installed a package."""
    for each in importlib.import_module("importlib.metadata").distributions():
        if any(file.parts[0] in (package, f"{package}.py") for file in each.files or ()):
            return str(each.metadata["Name"])
    return ""


def _defining(package: Any, words: list[str]) -> Iterator[str]:
    """Yield the definitions in a package's sources, since importing all of its modules would take minutes."""
    defines = re.compile(rf"\n(?:def|class) ({'|'.join(words)})\b".encode())
    for folder in getattr(package, "__path__", ()):
        for path in glob.glob(os.path.join(glob.escape(folder), "**", "*.py"), recursive=True):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                module = [package.__name__, *os.path.relpath(path, folder)[: -len(".py")].split(os.sep)]
                module = [each for each in module if each != "__init__"]
                yield from (".".join([*module, each.decode()]) for each in defines.findall(b"\n" + file.read()))

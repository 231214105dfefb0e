"""Names a library's function as `module:name`, which another release's process can then look up."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import linecache
import traceback
from types import FrameType, TracebackType
from typing import Any, Callable, Iterator

_MOST = 30


def look_up(path: str) -> Any:
    """Raises ImportError or AttributeError."""
    module, _, name = path.partition(":")
    return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))


def of_frame(frame: FrameType) -> str:
    code, name = frame.f_code, getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
    for owner in type(frame.f_locals["self"]).__mro__ if "self" in frame.f_locals else ():
        if getattr(inspect.unwrap(vars(owner).get(code.co_name)), "__code__", None) is code:  # type: ignore[arg-type]
            name = f"{owner.__qualname__}.{code.co_name}"
    return f"{frame.f_globals.get('__name__')}:{name}"


def around(raised: TracebackType | None, is_library: Callable[[str], bool]) -> list[str]:
    """Return what the user's innermost statement names, and then the functions between it and the error."""
    frames = list(traceback.walk_tb(raised))
    found: list[str] = []
    with contextlib.suppress(Exception):  # the user's objects may do anything when they are looked at
        last = max(at for at, (frame, _) in enumerate(frames) if not is_library(frame.f_code.co_filename))
        found += _named(*frames[last])
        found += [of_frame(frame) for frame, _ in frames[last + 1 :]]
    return [
        each
        for each in dict.fromkeys(found)
        if "<" not in each and not each.startswith(("torchmatrix.", "__main__", "builtins"))
    ][:_MOST]


def _named(frame: FrameType, line: int) -> Iterator[str]:
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    for node in (
        each for each in ast.walk(tree) if getattr(each, "lineno", 0) <= line <= getattr(each, "end_lineno", 0)
    ):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}:{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{each.name}:" for each in node.names)
        elif isinstance(node, (ast.Call, ast.Attribute)):
            yield from _resolved(getattr(node, "func", node), {**frame.f_globals, **frame.f_locals})


def _resolved(node: Any, known: dict[str, Any]) -> Iterator[str]:
    """Yield the function that a dotted name stands for, or the place at which it is missing."""
    words: list[str] = []
    while isinstance(node, ast.Attribute):
        words, node = [node.attr, *words], node.value
    if not (isinstance(node, ast.Name) and node.id in known):
        return
    value, path = known[node.id], ""
    for word in words:
        kind = value if inspect.isclass(value) else type(value)
        path = (
            f"{value.__name__}:{word}" if inspect.ismodule(value) else f"{kind.__module__}:{kind.__qualname__}.{word}"
        )
        if not hasattr(value, word):
            yield path
            return
        value = getattr(value, word)
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.ismethod(value):
        yield f"{value.__module__}:{value.__qualname__}{'.__init__' * inspect.isclass(value)}"
    elif inspect.isbuiltin(value) and path:
        yield path

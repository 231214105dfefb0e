"""Guesses from a file's syntax which expressions hold a clock's reading, or something worked out from one.

Names are followed through the whole file, whatever their scope. A wrong guess costs one call that changes nothing.
"""

from __future__ import annotations

import ast
import re
from typing import Iterator

_CLOCK = re.compile(r"(time|perf_counter|monotonic|process_time)(_ns)?|default_timer|(utc)?now")
_TIMERS = ("timeit", "autorange", "blocked_autorange", "adaptive_autorange", "elapsed_time", "Timer")
_MOST_SWEEPS = 6


class Taint:
    def __init__(self, tree: ast.AST) -> None:
        self._names: set[str] = set()
        flows = [flow for node in ast.walk(tree) for flow in _flows(node)]
        for _ in range(_MOST_SWEEPS):
            found = {name for name, sources in flows if name not in self._names and any(map(self._is_clock, sources))}
            if not found:
                break
            self._names |= found

    def touches(self, node: ast.AST) -> bool:
        return any(map(self._is_clock, _names_in(node)))

    def _is_clock(self, name: str) -> bool:
        return name in self._names or name in _TIMERS or _CLOCK.fullmatch(name) is not None


def _flows(node: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """Yield the names to which a node gives a value, each with the names that the value comes from."""
    if isinstance(node, ast.alias) and node.asname:
        yield node.asname, [node.name]
    elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.NamedExpr)) and node.value:
        for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
            targets, values = getattr(target, "elts", [target]), getattr(node.value, "elts", [])
            paired = values if len(values) == len(targets) else [node.value] * len(targets)
            yield from ((_holder(each), _names_in(value)) for each, value in zip(targets, paired))
    elif isinstance(node, (ast.For, ast.comprehension)):
        yield from ((name, _names_in(node.iter)) for name in _names_in(node.target))
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
        yield _holder(node.func.value), [name for argument in node.args for name in _names_in(argument)]
    elif isinstance(node, ast.FunctionDef):
        returned = [each.value for each in ast.walk(node) if isinstance(each, ast.Return) and each.value]
        yield node.name, [name for value in returned for name in _names_in(value)]


def _holder(target: ast.AST) -> str:
    while isinstance(target, ast.Subscript):
        target = target.value
    return getattr(target, "id", None) or getattr(target, "attr", "")


def _names_in(node: ast.AST) -> list[str]:
    return [name for each in ast.walk(node) if (name := getattr(each, "id", None) or getattr(each, "attr", None))]

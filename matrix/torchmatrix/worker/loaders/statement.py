"""Loads a statement and its set-up, as `python -m timeit` takes them, with torch imported."""

from __future__ import annotations

import ast
import linecache
import os
import sys
from typing import Any, Callable, TypeVar

from torchmatrix.portable.messages import Task
from torchmatrix.worker.callables.bench import Bench

T = TypeVar("T")
_CALL = "__statement__"


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    sys.path.insert(0, os.getcwd())
    return body(set_up_statement(bench, *task["args"]))


def set_up_statement(bench: Bench, set_up: str, statement: str) -> Any:
    """Run the set-up, and return the statement as a function."""
    for name, text in (("<setup>", set_up), ("<statement>", statement)):
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    names = {"__name__": "statement", "torch": sys.modules["torch"], "device": bench.device, "bench": bench}
    exec(compile(set_up, "<setup>", "exec"), names)
    exec(compile(_as_function(statement), "<statement>", "exec"), names)
    return names[_CALL]


def _as_function(statement: str) -> ast.Module:
    """Return a function that shares its names with the set-up, and returns its last expression as the output."""
    lines = ast.parse(statement).body
    if isinstance(last := lines[-1], ast.Expr):
        lines[-1] = ast.copy_location(ast.Return(last.value), last)
    nodes = [node for line in lines for node in ast.walk(line)]
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    tree: Any = ast.parse(f"def {_CALL}(): pass")
    tree.body[0].body = [*([ast.Global(sorted(stored))] if stored else []), *lines]
    module: ast.Module = ast.fix_missing_locations(tree)
    return module

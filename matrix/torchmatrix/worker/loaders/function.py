"""Imports a case file by its path, lists its cases, and sets one up."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import os
import sys
from types import ModuleType
from typing import Any, Callable, TypeVar

from torchmatrix.case import MARK, declare, expand
from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse

T = TypeVar("T")


def list_cases(task: Task) -> list[ListedCase]:
    """Return a file's cases, for files whose parameters are known only once they run."""
    return [
        ListedCase(
            id=case_id,
            function=name,
            position=position,
            is_sequence=inspect.isgeneratorfunction(function),
            doc=inspect.getdoc(function) or "",
            requires=declaration.requires,
            devices=declaration.devices,
            tags=declaration.tags,
            random=declaration.random,
            sum_of=declaration.sum_of,
        )
        for name, function in list(vars(import_file(task["file"])).items())
        if inspect.isfunction(function) and (declaration := getattr(function, MARK, None))
        for position, (case_id, _) in enumerate(expand(_stem(task["file"]), name, declaration))
    ]


def import_file(path: str) -> ModuleType:
    """Import a file under its own name, unless that would hide another module, as `random.py` would."""
    name, path = _stem(path), project.in_checkout(path)
    if not name.isidentifier() or name in sys.modules or importlib.util.find_spec(name):
        name = "torchmatrix_case"
    sys.path.append(os.path.dirname(path))
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    function = getattr(import_file(task["file"]), task["function"], None)
    if not callable(function):
        raise Misuse(f"{task['file']} has no function {task['function']!r} in this column")
    cases = dict(expand(_stem(task["file"]), task["function"], getattr(function, MARK, declare())))
    if task["case"] not in cases:
        raise Misuse(f"the parameters differ in this column: it has {', '.join(list(cases)[:5])}")
    arguments = cases[task["case"]]
    first = next(iter(inspect.signature(function).parameters.values()), None)
    takes_bench = first and first.name not in arguments and (first.name == "bench" or first.default is first.empty)
    return body(function(*([bench] if takes_bench else []), **arguments))


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]

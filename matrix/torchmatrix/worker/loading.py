"""Imports a case file by its path, lists its cases, and sets one up."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import os
import random
import sys
from types import ModuleType
from typing import Any, Callable, Iterator

from torchmatrix.case import MARK, declare, expand
from torchmatrix.protocol import Channel, Message
from torchmatrix.worker import device
from torchmatrix.worker.bench import Bench, Misuse, Step

SEED = 0


def perform(channel: Channel, task: Message) -> Message:
    """List a file's cases, for files whose parameters are known only once they run."""
    cases = []
    for name, function in list(vars(import_file(task["file"])).items()):
        declaration = getattr(function, MARK, None) if inspect.isfunction(function) else None
        if declaration is None:
            continue
        for position, (case_id, _) in enumerate(expand(_stem(task["file"]), name, declaration)):
            cases.append(
                {
                    **declaration._asdict(),
                    "params": None,
                    "id": case_id,
                    "function": name,
                    "position": position,
                    "kind": "sequence" if inspect.isgeneratorfunction(function) else "steady",
                    "doc": inspect.getdoc(function) or "",
                }
            )
    return {"cases": cases}


def import_file(path: str) -> ModuleType:
    """The file's own name is used unless that would hide another module, as `random.py` would."""
    name = _stem(path)
    if not name.isidentifier() or name in sys.modules or importlib.util.find_spec(name):
        name = "torchmatrix_case"
    sys.path.append(os.path.dirname(path))
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def find(task: Message) -> tuple[Bench, Callable[[], Any]]:
    """A bench, and the case's set-up ready to be called."""
    import torch

    bench = Bench(device.prepare(task))
    torch.manual_seed(SEED)
    random.seed(SEED)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(SEED)
    function = getattr(import_file(task["file"]), task["function"], None)
    if not callable(function):
        raise Misuse(f"{task['file']} has no function {task['function']!r} in this column")
    cases = dict(expand(_stem(task["file"]), task["function"], getattr(function, MARK, declare())))
    if task["case"] not in cases:
        raise Misuse(f"the parameters differ in this column: it has {', '.join(list(cases)[:5])}")
    arguments = cases[task["case"]]
    first = next(iter(inspect.signature(function).parameters.values()), None)
    takes_bench = first and first.name not in arguments and (first.name == "bench" or first.default is first.empty)
    return bench, lambda: function(*([bench] if takes_bench else []), **arguments)


def is_sequence(made: Any) -> bool:
    if not callable(made) and not isinstance(made, Iterator):
        raise Misuse(
            f"the function returned {type(made).__name__}; it must set up and return the callable to time, "
            "as in `return lambda: a @ b`, or yield one for each step"
        )
    return not callable(made)


def steps(made: Iterator[Any]) -> Iterator[Step]:
    count = 0
    for count, step in enumerate(made, 1):
        if not isinstance(step, Step) and not callable(step):
            raise Misuse(f"step {count - 1} is {type(step).__name__}; yield a callable, or bench.step(callable, work)")
        yield step if isinstance(step, Step) else Step(step)
    if not count:
        raise Misuse("the sequence yielded no step")


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]

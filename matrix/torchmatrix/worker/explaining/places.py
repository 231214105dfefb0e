"""Charges every moment of a case to one module, one line of the user's code and one call, so that each adds up.

A node of the backward pass is charged to the place that made it. The device is synchronized at every change of place.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
from collections import defaultdict
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, Iterable, Iterator, NamedTuple

from torchmatrix.portable.messages import Profile, Tables, Task
from torchmatrix.portable.names import OUTSIDE
from torchmatrix.worker.column import device
from torchmatrix.worker.explaining.modules import ModuleNames, Named
from torchmatrix.worker.explaining.rows import add_row
from torchmatrix.worker.process import dynamo, project
from torchmatrix.worker.process.failures import is_library, outwards

LOADER, OPTIMIZER = "the data loader", "the optimizer"
LATER = "not known until a node ends"
_UNCOUNTED = "uncounted"
_MODULE, _BACKWARD, _USERS = "module", "backward", "user's"
_CLAIMED = "torchmatrix"
_MOST_IN_A_RESULT = 64


class Place(NamedTuple):
    module: Named | str = OUTSIDE
    line: tuple[str, int] | str = ""
    call: str = ""


class Places:
    def __init__(self, options: Any, task: Task) -> None:
        self._torch = sys.modules["torch"]
        self._script, self._names = options["file"], ModuleNames(self._torch.nn.Module)
        self._kinds: dict[CodeType, str] = {}
        self.stack = [Place()]
        # By each field of a place.
        self.seconds: tuple[dict[Any, float], ...] = tuple(defaultdict(float) for _ in Place._fields)
        self._since, self._is_tracing = 0.0, False

    def start(self) -> None:
        """Begin a turn. Tracing stays on between turns, since the frames around a step are still being followed."""
        if not self._is_tracing:
            self._is_tracing = True
            for frame, file, line in reversed(list(outwards(sys._getframe()))):
                if self._kind(frame.f_code) == _USERS:
                    frame.f_trace = self._inside
                    self.stack.append(Place(line=(file, line)))
        for seconds in self.seconds:
            seconds.clear()
        self.restart()
        sys.settrace(self._entered)

    def cut(self, calls: int) -> Any:
        sys.settrace(None)
        self.charge()
        return [{key: each_s / calls for key, each_s in seconds.items()} for seconds in self.seconds]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.charge()
        sys.settrace(None)
        yield
        sys.settrace(self._entered)
        self.restart()

    def finish(self, turns: list[Any]) -> Profile:
        names = self.module_names(module for by_module, _, _ in turns for module in by_module)
        return {"turns": [self._tables(by_module, by_line, names) for by_module, by_line, _ in turns]}

    def module_names(self, found: Iterable[Named | str]) -> dict[Any, str]:
        return self._names.whole_names({each for each in found if isinstance(each, Named)})

    def _tables(self, by_module: dict[Any, float], by_line: dict[Any, float], names: dict[Any, str]) -> Tables:
        tables: Tables = {"modules": {}, "areas": {}, "lines": {}}
        for module, seconds in by_module.items():
            if module in names:
                add_row(tables["modules"], names[module], seconds, 1, module.type)
            elif module in (LOADER, OPTIMIZER, OUTSIDE):
                add_row(tables["areas"], module, seconds, 1)
        for at, seconds in by_line.items():
            if isinstance(at, tuple):
                name = f"{short_name(at[0], self._script)}:{at[1]}"
                add_row(tables["lines"], name, seconds, 1, linecache.getline(*at).strip())
        return tables

    def charge(self) -> None:
        """Give the time since `restart` to the present place. What follows, up to the next restart, is our own."""
        device.synchronize_if_used()
        taken_s = self.reading() - self._since
        for seconds, key in zip(self.seconds, self.stack[-1]):
            seconds[key] += taken_s

    def reading(self) -> float:
        return perf_counter()

    def restart(self) -> None:
        self._since = self.reading()

    def claim(self, values: Iterable[Any]) -> None:
        """Mark the nodes behind these values that no place has made its own yet."""
        place = self.stack[-1]
        waiting = [_node_of(each) for each in unpacked(values) if issubclass(type(each), self._torch.Tensor)]
        while waiting:
            node = waiting.pop()
            if node is not None and _CLAIMED not in node.metadata:
                node.metadata[_CLAIMED] = True
                node.register_hook(dynamo.never_compiled(lambda *_: dynamo.untraced(self._node_ended, place)))
                waiting += [inner for inner, _ in node.next_functions]

    def _node_ended(self, place: Place) -> None:
        self.charge()
        self._settle(place)
        self.restart()

    def _settle(self, place: Place) -> None:
        for seconds, key in zip(self.seconds, place):
            seconds[key] += seconds.pop(LATER, 0.0)

    @dynamo.never_compiled
    def _entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        kind = self._kinds.get(frame.f_code)
        return None if kind == "" else dynamo.untraced(self._enter, frame)

    @dynamo.never_compiled
    def _inside(self, frame: FrameType, event: str, argument: Any) -> Any:
        dynamo.untraced(self._go_on, frame, event, argument)
        return self._inside

    def _enter(self, frame: FrameType) -> Any:
        kind, outer = self._kind(frame.f_code), self.stack[-1]
        if not kind or kind == outer.module or (outer.line == _UNCOUNTED and kind != _USERS):
            return None
        self.charge()
        if kind == _USERS:
            module = OUTSIDE if outer.module in (OPTIMIZER, _UNCOUNTED) else outer.module  # as in a closure
            place = outer._replace(module=module, line=(frame.f_code.co_filename, frame.f_lineno))
        elif kind == _UNCOUNTED:
            place = Place(_UNCOUNTED, _UNCOUNTED, _UNCOUNTED)
        else:
            self.claim(frame.f_locals.values())
            module = self._names.of(frame.f_locals["self"]) if kind == _MODULE else kind
            place = Place(LATER, LATER, LATER) if kind == _BACKWARD else outer._replace(module=module)
        frame.f_trace_lines = kind == _USERS
        self.stack.append(place)
        self.restart()
        return self._inside

    def _go_on(self, frame: FrameType, event: str, argument: Any) -> None:
        self.charge()
        if event == "line":
            self.claim(list(frame.f_locals.values()))
            self.stack[-1] = self.stack[-1]._replace(line=(frame.f_code.co_filename, frame.f_lineno))
        elif event == "return" and len(self.stack) > 1:
            self.claim([argument])
            if self.stack.pop().module == LATER and self.stack[-1].module != LATER:
                self._settle(self.stack[-1])
        self.restart()

    def _kind(self, code: CodeType) -> str:
        if code not in self._kinds:
            self._kinds[code] = _kind_of(code.co_filename.replace(os.sep, "/"), code.co_name, self._script)
        return self._kinds[code]


def short_name(file: str, script: str) -> str:
    file = project.in_working_tree(file)
    near = [os.path.relpath(file, folder) for folder in (os.getcwd(), os.path.dirname(script))]
    return file if file.startswith("<") else min(near, key=lambda path: (path.startswith(os.pardir), -len(path)))


def _kind_of(file: str, name: str, script: str) -> str:
    if file.endswith("/torch/nn/modules/module.py") and name == "_call_impl":
        return _MODULE
    if file.endswith("/torch/autograd/__init__.py") and name in ("backward", "grad"):
        return _BACKWARD
    if file.endswith("/torch/utils/data/dataloader.py") and name in ("__iter__", "__next__"):
        return LOADER
    if "/torch/optim/" in file and name in ("step", "wrapper", "zero_grad"):
        return OPTIMIZER
    if file == "<frozen importlib._bootstrap>" and name == "_find_and_load":
        return _UNCOUNTED
    is_torchs = file.startswith(os.path.join(os.path.dirname(sys.modules["torch"].__file__ or ""), ""))
    is_generated = "torchinductor" in file
    return _USERS if file in (script, "<statement>") or not (is_library(file) or is_torchs or is_generated) else ""


def _node_of(tensor: Any) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # one of several views whose base has changed, and which the program may never use again
        return None


def unpacked(values: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    for value in values:
        if depth and issubclass(type(value), (tuple, list, dict)) and len(value) <= _MOST_IN_A_RESULT:
            yield from unpacked(list(value.values() if isinstance(value, dict) else value), depth - 1)
        else:
            yield value

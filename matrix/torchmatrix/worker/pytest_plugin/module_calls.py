"""Keeps a summary of what the modules that a test calls are given, and of what they return."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import threading
from collections import Counter
from typing import Any, Iterator, Mapping, NamedTuple

from torchmatrix.portable.tests import DISTURBED, OUTERMOST, ModuleCall
from torchmatrix.worker import events, patches
from torchmatrix.worker.callables.fingerprint import Fingerprint, digest
from torchmatrix.worker.process.failures import place_of
from torchmatrix.worker.pytest_plugin import seeds

# A test's first calls are kept, and after those the first of each class. A training loop would cost too much.
_FIRST_CALLS, _MOST_CALLS, _MOST_INSIDE = 8, 32, 400
_SAMPLES = 8
_MOST_DIGESTED = 1 << 16  # elements of one input or weight
_MOST_DEPTH = 6
# Where these count something, an operator of ours would be recorded or counted as the test's.
_OBSERVERS = ("_get_tracing_state", "_len_torch_dispatch_stack", "_autograd._profiler_enabled")


class ModuleCalls:
    """Nothing that goes wrong here reaches the test: a call that cannot be read is left out."""

    def __init__(self, how: str) -> None:
        self._how, self._owner = how, (os.getpid(), threading.get_ident())
        self._depth = 0
        self._observers = [*filter(None, (patches.find(f"torch:_C.{name}", needed_by=()) for name in _OBSERVERS))]
        self._outer: _Outer | None = None
        self._counts: Counter[str] = Counter()
        self._kept: list[ModuleCall] = []
        self._made = self._chosen = 0  # of the outermost
        events.MODULE_CALL.subscribe(self._on_call, needed_by=["result"])

    def take(self) -> tuple[list[ModuleCall], int]:
        """Return the calls that were kept since the last time, in the order of their ends, and how many returned."""
        found = self._kept, self._made
        self._kept, self._made, self._chosen = [], 0, 0
        self._counts.clear()
        return found

    def _on_call(self, call: events.Call) -> events.Listening:
        if (call.process, call.thread) != self._owner:
            return
        depth, begun = self._depth, None
        with contextlib.suppress(Exception):  # as on a meta, fake or batched tensor, which has no values
            begun = self._begin(call)
        outer, self._depth = self._outer, depth + 1
        try:
            yield
        finally:
            self._depth, self._outer = depth, outer if depth else None
        self._made += not depth
        if outer and depth == 1 and len(outer.outputs) < _FIRST_CALLS:
            outer.outputs.append(call.result)
        if outer and begun:
            with contextlib.suppress(Exception):
                self._end(call.result, [] if depth else outer.outputs, *begun)

    def _begin(self, call: events.Call) -> tuple[ModuleCall, Any] | None:
        module = call.arguments[0]
        if not self._depth:
            self._outer = self._choose(module)
        name = self._outer.names.get(id(module)) if self._outer and self._depth else ""
        if self._outer is None or (self._depth and (not name or len(self._kept) >= _MOST_INSIDE)):
            return None
        if any(each() for each in self._observers):
            return None
        key = f"{self._outer.key} {name}"
        self._counts[key] += 1
        tensors = _tensors([call.arguments[1:], call.options, *map(_state_of, module.modules())])
        given = [module.training, *(digest(_thinned(each)) for each in tensors)]
        given += [each for each in (*call.arguments, *call.options.values()) if type(each) in (bool, int, float, str)]
        if self._how == DISTURBED:
            call.arguments = tuple(map(_disturbed, call.arguments))
        file, line, _ = place_of(sys._getframe()) or ("", 0, "")
        found = ModuleCall(key=f"{key} {self._counts[key]}", kind=_kind(module), name=name or "", file=file, line=line)
        return {**found, "given": digest(given)}, seeds.states()

    def _choose(self, module: Any) -> _Outer | None:
        kind = _kind(module)
        self._counts[kind] += 1
        if self._chosen >= (_MOST_CALLS if self._counts[kind] == 1 else _FIRST_CALLS):
            return None
        self._chosen += 1
        names = {} if self._how == OUTERMOST else {id(each): name for name, each in module.named_modules()}
        return _Outer(f"{kind} {self._counts[kind]}", names, [])

    def _end(self, result: Any, inside: list[Any], found: ModuleCall, before: Any) -> None:
        """A module that returns another object, such as a distribution, is judged by what its layers return."""
        output, tensors = Fingerprint(_SAMPLES), list(_tensors(result))
        output.add(tensors[0] if len(tensors) == 1 else tensors or _numbers(result))
        if not output.stored():
            output.add(list(_tensors(inside)), "of its layers ")
        if leaves := output.stored():
            self._kept.append({**found, "drew": seeds.states() != before, "leaves": leaves})


class _Outer(NamedTuple):
    """The outermost call in progress, if it is kept."""

    key: str
    names: dict[int, str]  # of the modules inside it, by their ids, where their calls are kept too
    outputs: list[Any]  # of the first calls that it made itself


def _kind(module: Any) -> str:
    """Return the name of a module's class, as it was before it was compiled or scripted."""
    name = type(module).__name__
    if name == "OptimizedModule":
        return _kind(module._orig_mod)
    return str(module.original_name) if name == "RecursiveScriptModule" else name


def _state_of(module: Any) -> list[Any]:
    """Return a module's own tensors, by name: also those that are neither parameter nor buffer."""
    own = {name: each for name, each in vars(module).items() if name[0] != "_"}
    return [own, dict(module._parameters.items()), dict(module._buffers.items())]


def _tensors(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the tensors in containers. Other objects' attributes change between releases."""
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth < _MOST_DEPTH:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            value = [value[key] for key in sorted(value, key=str)]
        for item in value if isinstance(value, (list, tuple)) else ():
            yield from _tensors(item, depth + 1)


def _numbers(value: Any) -> Any:
    """Return an output that is a number, or lists of them."""
    if isinstance(value, (list, tuple)):
        return [_numbers(each) for each in value]
    return value if type(value) in (bool, int, float) else None


def _thinned(tensor: Any) -> Any:
    count = tensor.numel()
    return tensor.detach().reshape(-1)[:: count // _MOST_DIGESTED | 1] if count > _MOST_DIGESTED else tensor


def _disturbed(value: Any) -> Any:
    """Return a tensor with an error of one rounding, which no normalization takes out again."""
    torch = sys.modules["torch"]
    if not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return value
    signs = torch.arange(value.numel(), device=value.device).reshape(value.shape) % 3 - 1
    return value * (1 + torch.finfo(value.dtype).eps * signs.to(value.dtype))

"""Turns events into the places that may end a program's step: optimizers, outermost modules, graphs and functions."""

from __future__ import annotations

import gc
import inspect
import threading
import weakref
from typing import Any, Callable

from torchmatrix.portable.names import COMPILED, GRAPH, MODULE, NAMED, OPTIMIZER
from torchmatrix.worker import events, patches
from torchmatrix.worker.events import Call, Listening

_MOST_GROUPS = 64
_MOST_ALIKE = 16  # living objects of one class that are told apart
_NEEDED_BY = ("time",)


class _Depth(threading.local):
    inside = False


class Boundaries:
    """Calls `note` with a boundary's name each time that the program passes it. `wanted` is the only one, if known."""

    def __init__(self, note: Callable[[str], None], wanted: str = "") -> None:
        self._note, self._wanted = note, wanted
        self._first_stepped: dict[str, tuple[int, int]] = {}
        self._stepped: dict[str, Any] = {}
        self._alike: dict[str, list[weakref.ref[Any]]] = {}
        self._in_model = _Depth()
        self.named = events.Source()  # the function that `--step` names
        self.on_model_call: Callable[[Call], None] | None = None  # gets each outermost call

    def subscribe(self) -> None:
        in_model, in_optimizer = self._in_model, _Depth()
        sources = (
            (NAMED, self.named, _Depth(), lambda call: self._wanted),
            (OPTIMIZER, events.OPTIMIZER_STEP, in_optimizer, lambda call: self._of_optimizer(call.arguments[0])),
            # A scaler skips the optimizer where gradients overflow, and that need not happen alike in all columns.
            (OPTIMIZER, events.SCALER_STEP, in_optimizer, self._of_scaled),
            (MODULE, events.MODULE_CALL, in_model, self._of_module),
            (COMPILED, events.COMPILED_CALL, in_model, _of_compiled),
            (GRAPH, events.GRAPH_REPLAY, in_model, lambda call: self._name_of(GRAPH, call.arguments[0])),
        )
        for kind, source, depth, name in sources:
            if self._wanted.partition(":")[0] in ("", kind):
                source.subscribe(self._outermost(depth, name), needed_by=_NEEDED_BY)

    @property
    def is_in_model(self) -> bool:
        return self._in_model.inside

    def hook_library(self, module: Any) -> None:
        """Hook what `--step` names with dots, if it is in this module: `package.function`, or `Class.method`."""
        name, prefix = self._wanted.partition(":")[2], f"{getattr(module, '__name__', '')}."
        *owners, last = (name[len(prefix) :] if name.startswith(prefix) else name).split(".")
        owner = module
        for each in owners:
            owner = getattr(owner, "__dict__", {}).get(each)
        if name.startswith(prefix) or (owners and inspect.isclass(owner)):
            found = inspect.getattr_static(owner, last, None)
            if inspect.isfunction(found) or inspect.isbuiltin(found):
                patches.replace_on(owner, last, self.named.wrap, needed_by=_NEEDED_BY)

    def _outermost(self, depth: _Depth, name: Callable[[Call], str]) -> events.Subscriber:
        """Return a subscriber that notes a boundary after each call that is not inside another of its depth."""

        def subscriber(call: Call) -> Listening:
            if depth.inside:
                return
            boundary = name(call)
            if self.on_model_call and depth is self._in_model:
                self.on_model_call(call)
            depth.inside = True
            try:
                yield
            finally:
                depth.inside = False
            if boundary:
                self._note(boundary)

        return subscriber

    def _name_of(self, kind: str, instance: Any) -> str:
        """Name an object by its class and its place among the living ones, which is the same in every column."""
        inner = getattr(instance, "__dict__", {}).get("_modules")  # no dictionary in TorchScript
        class_name = type(inner.get("_orig_mod", instance) if isinstance(inner, dict) else instance).__name__
        alike = self._alike.setdefault(f"{kind}:{class_name}", [])
        if kind == OPTIMIZER and 0 < len(alike) < _MOST_ALIKE and not any(each() is instance for each in alike):
            gc.collect()  # one that the program has dropped may live on in a cycle, for a time that differs by process
        living = [each() for each in alike]
        place = next((index for index, each in enumerate(living) if each is instance), None)
        if place is None:
            place = next((index for index, each in enumerate(living) if each is None), min(len(alike), _MOST_ALIKE))
            alike[place : place + 1] = [weakref.ref(instance)]
        return f"{kind}:{class_name}" + (f" {place + 1}" if place else "")

    def _of_optimizer(self, optimizer: Any) -> str:
        """Name an optimizer, unless it steps other parameters than at first: DeepSpeed steps one group at a time."""
        first = next((id(each) for group in getattr(optimizer, "param_groups", ()) for each in group["params"]), 0)
        name = self._name_of(OPTIMIZER, optimizer)
        known, passed_over = self._first_stepped.get(name, (first, 0))
        is_step = (
            first == known or passed_over >= _MOST_GROUPS or self._stepped.get(name, lambda: None)() is not optimizer
        )
        self._first_stepped[name] = (first, 0) if is_step else (known, passed_over + 1)
        self._stepped[name] = weakref.ref(optimizer)
        return name if is_step else ""

    def _of_scaled(self, call: Call) -> str:
        return self._name_of(OPTIMIZER, call.arguments[1] if len(call.arguments) > 1 else call.options["optimizer"])

    def _of_module(self, call: Call) -> str:
        name = self._name_of(MODULE, call.arguments[0])
        if name == self._wanted:
            events.MODULE_CALL.narrow_to(type(call.arguments[0]))
        return name


def _of_compiled(call: Call) -> str:
    return f"{COMPILED}:{getattr(call.function, '__name__', 'function')}"

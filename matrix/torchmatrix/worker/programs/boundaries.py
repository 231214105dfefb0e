"""Hooks the places that may end a program's step: optimizers, outermost modules, graphs and functions."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import weakref
from typing import Any, Callable

from torchmatrix.portable.names import COMPILED, GRAPH, MODULE, NAMED, OPTIMIZER
from torchmatrix.worker.process import dynamo

_MOST_GROUPS = 64
_MOST_ALIKE = 16  # living objects of one class that are told apart


class _Depth(threading.local):
    inside = False


class Boundaries:
    """Calls `note` with a boundary's name each time that the program passes it. `wanted` is the only one, if known."""

    def __init__(self, note: Callable[[str], None], wanted: str = "") -> None:
        self._note, self._wanted = note, wanted
        self._first_stepped: dict[str, tuple[int, int]] = {}
        self._stepped: dict[str, Any] = {}
        self._alike: dict[str, list[weakref.ref[Any]]] = {}
        self._depths = {kind: _Depth() for kind in (NAMED, OPTIMIZER, MODULE)}
        self.has_optimizer = False
        self.on_model_call: Callable[[Any, Any], None] | None = None  # gets the arguments of each outermost call

    def install(self, torch: Any) -> None:
        kind = self._wanted.partition(":")[0]
        if kind in ("", OPTIMIZER) and hasattr(torch, "optim"):
            self._hook_optimizers(torch)
        if kind in ("", MODULE) and "__call__" in vars(torch.nn.Module):
            self._hook_modules(torch.nn.Module)
        if kind in ("", COMPILED) and hasattr(torch, "compile"):
            torch.compile = self._compiling(torch.compile)
        if kind in ("", GRAPH) and (graph := getattr(torch.cuda, "CUDAGraph", None)):
            graph.replay = self._hooked(graph.replay, MODULE, lambda arguments, _: self._name_of(GRAPH, arguments[0]))

    @property
    def is_in_model(self) -> bool:
        return self._depths[MODULE].inside

    def named(self, function: Any) -> Any:
        """Return the function that `--step` names, as a boundary."""
        return self._hooked(function, NAMED, lambda *_: self._wanted)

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
                setattr(owner, last, self.named(found))

    def _hooked(self, real: Any, kind: str, name: Callable[..., str]) -> Any:
        """Return a function that notes a boundary after each call that is not inside another of its kind."""
        depth = self._depths[kind]

        @functools.wraps(real)
        @dynamo.never_compiled
        def hooked(*arguments: Any, **options: Any) -> Any:
            if dynamo.is_tracing() or depth.inside:
                return real(*arguments, **options)
            boundary = dynamo.untraced(name, arguments, options)
            if kind == MODULE and self.on_model_call:
                dynamo.untraced(self.on_model_call, arguments, options)
            depth.inside = True
            try:
                result = real(*arguments, **options)
            finally:
                depth.inside = False
            if boundary:
                dynamo.untraced(self._note, boundary)
            return result

        return hooked

    def _name_of(self, kind: str, instance: Any) -> str:
        """Name an object by its class and its place among the living ones, which is the same in every column."""
        inner = getattr(instance, "__dict__", {}).get("_modules")  # no dictionary in TorchScript
        class_name = type(inner.get("_orig_mod", instance) if isinstance(inner, dict) else instance).__name__
        alike = self._alike.setdefault(f"{kind}:{class_name}", [])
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
        self._first_stepped[name], self._stepped[name] = (
            (first, 0) if is_step else (known, passed_over + 1),
            weakref.ref(optimizer),
        )
        return name if is_step else ""

    def _hook_optimizers(self, torch: Any) -> None:
        base, hooked_classes = torch.optim.Optimizer, set()
        real_init = base.__init__

        def hook(step: Any) -> Any:
            hooked = self._hooked(step, OPTIMIZER, lambda arguments, _: self._of_optimizer(arguments[0]))
            if hasattr(step, "__wrapped__"):  # Dynamo swaps a step for the function that it wraps
                hooked.__wrapped__ = hook(step.__wrapped__)
            return hooked

        @functools.wraps(real_init)
        def init(optimizer: Any, *arguments: Any, **options: Any) -> None:
            real_init(optimizer, *arguments, **options)
            self.has_optimizer = True
            if type(optimizer) not in hooked_classes:
                hooked_classes.add(type(optimizer))
                type(optimizer).step = hook(type(optimizer).step)

        def scaled(arguments: Any, options: Any) -> str:
            return self._name_of(OPTIMIZER, arguments[1] if len(arguments) > 1 else options["optimizer"])

        base.__init__ = init
        # A scaler skips the optimizer where gradients overflow, and that need not happen alike in all columns.
        for module in ("torch.amp.grad_scaler", "torch.cuda.amp.grad_scaler"):
            scaler: Any = getattr(sys.modules.get(module), "GradScaler", None)
            if scaler and "step" in vars(scaler):
                scaler.step = self._hooked(scaler.step, OPTIMIZER, scaled)

    def _hook_modules(self, base: Any) -> None:
        real = base.__call__

        def name(arguments: Any, _: Any) -> str:
            found = self._name_of(MODULE, arguments[0])
            if found == self._wanted and base.__call__ is for_all:  # from now on, other classes pay nothing
                base.__call__ = real
                leader = type(arguments[0])
                leader.__call__ = self._hooked(leader.__call__, MODULE, name)
            return found

        base.__call__ = for_all = self._hooked(real, MODULE, name)

    def _compiling(self, real: Any) -> Any:
        @functools.wraps(real)
        def compile(model: Any = None, **options: Any) -> Any:
            if model is None:
                return lambda function: compile(function, **options)
            compiled, name = real(model, **options), f"{COMPILED}:{getattr(model, '__name__', 'function')}"
            return self._hooked(compiled, MODULE, lambda *_: name) if inspect.isfunction(compiled) else compiled

        return compile

"""Compares the calls inside one module, each on the leader's inputs, so that only the one at fault is blamed."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable

from torchmatrix.portable.compared import CallCompared
from torchmatrix.worker.comparing import containers, draws, tensors
from torchmatrix.worker.comparing.side import ALWAYS, Side
from torchmatrix.worker.comparing.sketch import Sketch, rounding_of, sketch
from torchmatrix.worker.explaining.calls import function_mode, keep_fast_paths, recorded, settings
from torchmatrix.worker.explaining.spelling import Spelling, public_names, without_defaults
from torchmatrix.worker.process.failures import place_of

_MOST = 3000  # calls


class Calls:
    def __init__(self, side: Callable[[], Side | None], module: Callable[[], str | None]) -> None:
        """`side` gives None outside the suspect."""
        self._torch, self._side, self._module = sys.modules["torch"], side, module
        self._defaults = settings()
        self._hooked: set[int] = set()
        self._handles: list[Any] = []
        self.found: list[CallCompared] = []
        self.mode = function_mode(self._call)
        keep_fast_paths()

    def close(self) -> list[CallCompared]:
        while self._handles:
            self._handles.pop().remove()
        return self.found

    def _call(self, function: Any, arguments: Any, options: Any) -> Any:
        side, own_name = self._side(), getattr(function, "__name__", "")
        name = public_names().get(id(function)) or (
            f"torch.{own_name}" if getattr(self._torch, own_name, None) is function else ""
        )
        if side is None or not name or len(self.found) > _MOST:
            return function(*arguments, **options)
        file, line, _ = place_of(sys._getframe()) or ("", 0, "")
        key, given = side.numbered(f"call {self._module()} {line} {name}"), _readable([*arguments, *options.values()])
        found = CallCompared(key=key, operator=name, module=self._module(), file=file, line=line, phase="forward")
        before = [side.meet(f"{key} input {at}", tensors.dense(each), []) for at, each in enumerate(given)]
        reference = self._in_float64(function, arguments, options) if side.leads else None
        spelling = self._spelled(name, function, arguments, options)
        result = function(*arguments, **options)
        made = next((each for each in _readable(result) if each.is_floating_point()), None)
        if made is None:
            return result
        found["input_error"] = max((met.error for met in before if met), default=0.0)
        values = self._compare(side, found, made, reference)
        if spelling:
            found["call"] = recorded(name, spelling, result, self._defaults)
        for at, tensor in enumerate(each for each in given if each.requires_grad and id(each) not in self._hooked):
            self._hooked.add(id(tensor))
            of_gradient = CallCompared(**{**found, "key": f"{key} gradient {at}", "phase": "backward"})
            self._handles.append(tensor.register_hook(functools.partial(self._on_gradient, side, of_gradient, tensor)))
        # A view, or an argument that was changed in place, may be written to later, and must stay what it is.
        if values is None or made._is_view() or any(made is each for each in given):
            return result
        return containers.replaced(result, {id(made): tensors.copy_with(made, values)}, [])

    def _compare(self, side: Side, found: CallCompared, tensor: Any, reference: Sketch | None) -> Any:
        """Note how far a tensor is from the leader's and from float64. Return the values to go on with, or None."""
        plain, key = tensors.dense(tensor), found["key"]
        own, met = sketch(plain), side.meet(key, plain, [ALWAYS])
        found["error"] = 0.0 if side.leads else met.error if met else None
        found["rounding"], found["is_finite"] = rounding_of(tensor), not own.nans
        reference, _ = side.tell(f"{key} in float64", reference)
        is_alike = reference and (reference.shape, bool(reference.nans)) == (own.shape, bool(own.nans))
        found["from_float64"] = None if reference is None else own.distance(reference) if is_alike else 1.0
        self.found.append(found)
        return side.values(met, tensor)[0] if met else None

    def _on_gradient(self, side: Side, found: CallCompared, held: Any, gradient: Any) -> Any:
        """`held` keeps the tensor's id from being used again."""
        if tensors.dense(gradient) is None:
            return None
        with self._torch._C.DisableTorchFunction():
            found["input_error"] = 0.0
            values = self._compare(side, found, gradient, None)
            return None if values is None else tensors.copy_with(gradient, values)

    def _in_float64(self, function: Any, arguments: Any, options: Any) -> Sketch | None:
        def wide(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(wide, value))
            return (
                value.detach().to(self._torch.float64 if value.is_floating_point() else value.dtype, copy=True)
                if tensors.dense(value) is not None
                else value
            )

        states = [each.get_state() for each in draws.generators()]
        try:
            with self._torch.no_grad(), self._torch.autocast("cpu", enabled=False):
                result = function(*wide(arguments), **{name: wide(each) for name, each in options.items()})
            return next(
                (sketch(tensors.dense(each)) for each in _readable(result) if each.dtype == self._torch.float64), None
            )
        except Exception:  # not every call takes that type
            return None
        finally:
            for generator, state in zip(draws.generators(), states):
                generator.set_state(state)

    def _spelled(self, name: str, function: Any, arguments: Any, options: Any) -> Spelling | None:
        with contextlib.suppress(Exception):
            return Spelling(name, arguments, without_defaults(function, options))
        return None


def _readable(value: Any) -> list[Any]:
    return [each for _, each in containers.found_in(value) if tensors.dense(each) is not None]

"""Compares the calls inside one module, each on the leader's inputs, so that only the one at fault is blamed."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable

from torchmatrix.portable.compared import CallCompared
from torchmatrix.worker.comparing import draws
from torchmatrix.worker.comparing.modules import tensors
from torchmatrix.worker.comparing.side import Side, rounding_of
from torchmatrix.worker.comparing.sketch import Sketch, is_plain, sketch
from torchmatrix.worker.explaining.calls import function_mode, keep_fast_paths, recorded, settings
from torchmatrix.worker.explaining.spelling import Spelling, public_names, without_defaults
from torchmatrix.worker.process.failures import place_of

_SHARED_BYTES = 256 << 20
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
        key, given = side.numbered(f"call {self._module()} {line} {name}"), list(tensors((arguments, options)))
        found = CallCompared(key=key, operator=name, module=self._module(), file=file, line=line, phase="forward")
        before = [sketch(each) for each in given]
        reference = self._in_float64(function, arguments, options) if side.leads else None
        spelling = self._spelled(name, function, arguments, options)
        result = function(*arguments, **options)
        made = next((each for each in tensors(result) if each.is_floating_point()), None)
        if made is not None:
            found["input_error"] = max(
                (_error(side, f"{key} input {at}", each) or 0.0 for at, each in enumerate(before)), default=0.0
            )
            self._compare(side, found, made, reference)
            if spelling:
                found["call"] = recorded(name, spelling, result, self._defaults)
            for at, tensor in enumerate(each for each in given if each.requires_grad and id(each) not in self._hooked):
                self._hooked.add(id(tensor))
                hook = functools.partial(
                    self._on_gradient,
                    side,
                    CallCompared(**{**found, "key": f"{key} gradient {at}", "phase": "backward"}),
                    tensor,
                )
                self._handles.append(tensor.register_hook(hook))
        return result

    def _compare(self, side: Side, found: CallCompared, tensor: Any, reference: Sketch | None) -> None:
        own, key = sketch(tensor), found["key"]
        found["error"], found["rounding"] = _error(side, key, own), rounding_of(tensor)
        found["is_finite"] = not own.nans
        if not side.leads or reference:
            from_leaders = _error(side, f"{key} in float64", reference or own)
            found["from_float64"] = _distance(reference, own) if reference else from_leaders
        if tensor.numel() * tensor.element_size() <= _SHARED_BYTES:
            side.share(key, tensor)
        self.found.append(found)

    def _on_gradient(self, side: Side, found: CallCompared, held: Any, gradient: Any) -> Any:
        """`held` keeps the tensor's id from being used again."""
        if not is_plain(gradient):
            return None
        with self._torch._C.DisableTorchFunction():
            found["input_error"], found["from_float64"], taken = 0.0, None, gradient.clone()
            self._compare(side, found, taken, None)
        return taken

    def _in_float64(self, function: Any, arguments: Any, options: Any) -> Sketch | None:
        def wide(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(wide, value))
            return (
                value.detach().to(self._torch.float64 if value.is_floating_point() else value.dtype, copy=True)
                if is_plain(value)
                else value
            )

        states = [each.get_state() for each in draws.generators()]
        try:
            with self._torch.no_grad(), self._torch.autocast("cpu", enabled=False):
                result = function(*wide(arguments), **{name: wide(each) for name, each in options.items()})
            return next((sketch(each) for each in tensors(result) if each.dtype == self._torch.float64), None)
        except Exception:  # not every call takes that type
            return None
        finally:
            for generator, state in zip(draws.generators(), states):
                generator.set_state(state)

    def _spelled(self, name: str, function: Any, arguments: Any, options: Any) -> Spelling | None:
        with contextlib.suppress(Exception):
            return Spelling(name, arguments, without_defaults(function, options))
        return None


def _error(side: Side, key: str, own: Sketch) -> float | None:
    """Return the follower's distance from the leader, or None where the leader has no such tensor."""
    data, sums = side.tell(f"sketch {key}", own[1:], own.sums)
    return None if data is None else _distance(Sketch(sums, *data), own)


def _distance(one: Sketch, other: Sketch) -> float:
    if (
        list(one.shape) != list(other.shape)
        or bool(one.nans) != bool(other.nans)
        or bool(one.infinities) != bool(other.infinities)
    ):
        return 1.0
    return float((one.sums - other.sums).norm()) / (max(one.norm, other.norm) or 1.0)

"""Compares a program's parameters, buffers and updates, and keeps them equal to the leader's."""

from __future__ import annotations

import contextlib
import itertools
import sys
import weakref
from typing import Any, Iterable, Iterator, Sequence

from torchmatrix.portable.compared import CHANGE, GRADIENT, PROGRAM, STATE, Key, is_coarse, least_tolerance, update_of
from torchmatrix.worker.comparing import tensors
from torchmatrix.worker.comparing.frames import Frame
from torchmatrix.worker.comparing.names import Names
from torchmatrix.worker.comparing.side import Met, Side
from torchmatrix.worker.comparing.sketch import Sketch, sketch

_UNCHANGED = 1e-12  # of a tensor's norm
_STORED_ROUNDINGS = 1.5  # by which two right updates may leave a parameter apart, however small they are
_CONSTANT_ERROR = 5e-7  # what the program never changes is left as it is, if it is this near to the leader's


class State:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._owners: dict[int, tuple[Any, str]] = {}  # each parameter's module, and its own name
        self._optimizers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._numbers = itertools.count(1)
        self._last: dict[tuple[str, str], tuple[Sketch, Sketch]] = {}  # the follower's and the leader's
        self._written: set[tuple[str, str]] = set()  # by the program itself
        self._versions: dict[int, int] = {}  # of each model, when it was last made equal
        self._ran: dict[str, list[Frame]] = {}  # by layer, since its buffers were last compared
        self.unequal: set[int] = set()  # the modules whose own state is not the leader's
        self.with_gradient: set[int] = set()  # the parameters whose gradient was compared in the backward pass
        self.was_all_equal = True  # in the step before

    def note_call(self, frame: Frame) -> None:
        self._ran.setdefault(frame.name, []).append(frame)

    def before_model(self, side: Side, root: Any) -> None:
        """Compare a model's state and make it equal: in each step, and again if the program has changed a parameter."""
        call = side.numbered(f"model {self._names.of(root)}")
        version = version_of(each for _, _, each in self._held(root, "_parameters"))
        is_stale = side.tell(call, call.endswith("#1") or version != self._versions.get(id(root)))[0]
        self._versions[id(root)], is_all_equal = version, self.was_all_equal and side.is_all_equal
        if not is_stale:
            return
        self.unequal.difference_update(map(id, root.modules()))
        for kind in ("_parameters", "_buffers"):
            for module, name, tensor in self._held(root, kind):
                layer, own_name = self._names.layer_of(module), self._names.of(module) or ""
                if kind == "_parameters" and self._owner_of(tensor) is None:
                    self._owners[id(tensor)] = module, name
                key = Key("update", STATE, own_name, name, call)
                if met := _meet(side, key, tensor, [own_name if layer is None else layer]):
                    ran = self._ran.get(layer or own_name, ()) if kind == "_buffers" else ()
                    is_sound = all(each.has_equal_values for each in ran) if ran else is_all_equal
                    rounding = max((each.rounding for each in ran), default=0.0)
                    self._record_change(side, key, met, ran[0].name if ran else PROGRAM, is_sound, rounding)
                    self.unequal.update(() if self._take_over(side, key, met, tensor) else [id(module)])
        for module in root.modules():
            self._ran.pop(self._names.layer_of(module) or "", None)

    def before_update(self, side: Side, optimizer: Any, program: Frame) -> dict[int, bool]:
        """Make all that an update starts from equal. Return for each parameter whether it is."""
        call, found = side.numbered("optimizer"), {}
        is_sound = program.is_equal_backward
        for key, part, parameter in self._stepped(optimizer, call):
            state = key._replace(phase="update", role=STATE)
            met = _meet(side, state, parameter, [part])
            if met:
                self._record_change(side, state, met, PROGRAM, self.was_all_equal and side.is_all_equal)
            is_equal = not met or self._take_over(side, state, met, parameter, is_exact=True)
            is_equal &= self._equal_gradient(side, key, part, parameter, program, is_sound)
            for name, tensor in optimizer.state.get(parameter, {}).items():
                if tensors.dense(tensor) is not None and tensor.dim():  # a count of steps is the column's own
                    met = _meet(side, state._replace(item=f"{key.item} {name}"), tensor, [part])
                    is_equal &= not met or not met.fits or _overwrite(side, met, tensor)
            found[id(parameter)] = is_equal
        return found

    def after_update(self, side: Side, optimizer: Any, are_equal: dict[int, bool]) -> None:
        for key, part, parameter in self._stepped(optimizer, side.numbered("update")):
            key, owner = key._replace(phase="update", role=CHANGE), self._owner_of(parameter)
            # A layer's parameters are made equal before it is called. Any others may be used at once.
            users = [] if owner and self._names.layer_of(owner[0]) is not None else [PROGRAM]
            if met := _meet(side, key, parameter, users):
                self._record_change(side, key, met, part, are_equal.get(id(parameter), False), always=True)
                if users:
                    self._take_over(side, key, met, parameter)
        self.with_gradient.clear()

    def _owner_of(self, parameter: Any) -> tuple[Any, str] | None:
        owner = self._owners.get(id(parameter))
        is_still = owner and owner[1] in owner[0]._parameters and owner[0]._parameters[owner[1]] is parameter
        return owner if is_still else None

    def _held(self, root: Any, kind: str) -> Iterator[tuple[Any, str, Any]]:
        for module in (each for each in root.modules() if self._names.of(each) is not None):
            for name, tensor in list(getattr(module, kind).items()):
                if tensor is not None and not isinstance(
                    tensor, sys.modules["torch"].nn.parameter.UninitializedTensorMixin
                ):
                    yield module, name, tensor

    def _stepped(self, optimizer: Any, call: str) -> Iterator[tuple[Key, str, Any]]:
        """Yield each parameter of an optimizer, with its gradient's key and the name of its update."""
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        if optimizer not in self._optimizers:
            self._optimizers[optimizer] = next(self._numbers)
        for number, parameter in enumerate(parameters, 1):
            unnamed = f"parameter {number} of optimizer {self._optimizers[optimizer]}"
            module, name = self._owner_of(parameter) or (None, unnamed)
            own_name, layer = self._names.of(module) or "", self._names.layer_of(module)
            if parameter.requires_grad:
                yield (
                    Key("backward", GRADIENT, own_name, name, call),
                    update_of(PROGRAM if layer is None else layer),
                    parameter,
                )

    def _equal_gradient(self, side: Side, key: Key, part: str, parameter: Any, program: Frame, is_sound: bool) -> bool:
        """Compare a gradient after the program has summed, scaled and clipped it, and take it over."""
        gradient, plain = parameter.grad, tensors.dense(parameter)
        if gradient is None and plain is not None:  # which counts as zeros: releases differ in which they leave
            gradient = plain.new_zeros(()).expand(plain.shape)
        met = _meet(side, key, gradient, [] if parameter.grad is None else [part])
        if not met:
            return True
        is_own_work = is_sound and id(parameter) in self.with_gradient
        least = met.least if is_own_work else max(met.least, least_tolerance(program.rounding))
        side.record(key, met, PROGRAM, is_sound, least=least, may_jump=not is_own_work)
        return not met.error if parameter.grad is None else _overwrite(side, met, gradient)

    def _record_change(
        self, side: Side, key: Key, met: Met, part: str, is_sound: bool, rounding: float = 0.0, always: bool = False
    ) -> None:
        """Record how the change since the last look differs. A parameter's size would hide a wrong update."""
        place = key.module, key.item
        last, self._last[place] = self._last.get(place), (met.own, met.theirs)
        if last is None or last[0].shape != met.own.shape or met.odd:
            side.record(key if last else key._replace(phase="start"), met, part if last else PROGRAM, True)
            return
        own, theirs = met.own.change_from(last[0]), met.theirs.change_from(last[1])
        has_changed = max(own.norm, theirs.norm) > _UNCHANGED * met.theirs.norm
        if own.norm > _UNCHANGED * met.own.norm:
            self._written.add(place)
        if has_changed or always:
            is_equal = not has_changed or not (met.error or met._replace(own=last[0], theirs=last[1]).error)
            change = met._replace(own=theirs if is_equal else own, theirs=theirs)
            stored = (
                0.0 if is_coarse(met.rounding) else met.rounding * met.theirs.norm / (max(own.norm, theirs.norm) or 1)
            )
            least = least_tolerance(max(met.rounding, rounding) if met.rounding else 0.0) + _STORED_ROUNDINGS * stored
            side.record(key, change, part, is_sound, least=least)

    def _take_over(self, side: Side, key: Key, met: Met, tensor: Any, is_exact: bool = False) -> bool:
        """Give a parameter or a buffer the leader's values, and return whether it has them.

        Memory that the program has not written itself may be a mapped file, and is replaced instead of written.
        """
        place = key.module, key.item
        if place not in self._written and not tensor.requires_grad and met.error < _CONSTANT_ERROR * bool(met.rounding):
            return True
        values, is_equal = side.values(met, tensor, is_exact)
        if values is None:
            return is_equal
        with contextlib.suppress(RuntimeError):  # an expanded tensor cannot be written
            if place in self._written or tensor.device.type != "cpu" or tensors.is_wrapper(tensor):
                tensors.write(tensors.dense(tensor), values)
            else:
                tensor.data = tensors.copy_with(tensor.data, values)  # not a patch
        with tensors.unseen():
            own = sketch(tensors.dense(tensor))
        self._last[place] = own, met.theirs
        return own != met.own or not met.error


def version_of(parameters: Iterable[Any]) -> int:
    """Return a number that rises whenever one of them is changed in place."""
    return sum(0 if each.is_inference() else each._version for each in parameters)


def _meet(side: Side, key: Key, tensor: Any, users: Sequence[str]) -> Met | None:
    plain = tensors.dense(tensor)
    return None if plain is None else side.meet(key.text, plain, users)


def _overwrite(side: Side, met: Met, tensor: Any) -> bool:
    """Give a gradient or an optimizer's state the leader's values, and return whether it has them."""
    values, is_equal = side.values(met, tensor)
    if values is not None:
        tensors.write(tensors.dense(tensor), values)
    return is_equal

"""Compares a program's parameters, gradients and updates, and keeps them equal to the leader's."""

from __future__ import annotations

import sys
from typing import Any

from torchmatrix.portable.compared import CHANGE, GRADIENT, STATE, Key
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.sketch import is_plain, sketch

_SMALL_BYTES = 16 << 20  # a model this small is compared at every step, however it was changed


class State:
    def __init__(self) -> None:
        self._owners: dict[int, tuple[str, str]] = {}  # each parameter's module, and its own name
        self._versions: dict[str, int] = {}  # of what was last made equal
        self._updated: set[int] = set()  # by an optimizer, since the model was last called

    def before_model(self, side: Side, root: Any, names: dict[int, str], is_first: bool) -> None:
        """Make a model's parameters and buffers equal, as far as they have changed since they last were."""
        held = [
            (names[id(module)], name, tensor)
            for module in root.modules()
            for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
            if id(module) in names and is_plain(tensor)
        ]
        is_small = sum(tensor.numel() * tensor.element_size() for _, _, tensor in held) < _SMALL_BYTES
        for module, name, tensor in held:
            key = Key("start" if is_first else "update", STATE, module, name)
            self._owners[id(tensor)] = module, name
            version, place = 0 if tensor.is_inference() else tensor._version, f"{module}.{name}"
            is_stale = self._versions.get(place) != version or (is_small and id(tensor) not in self._updated)
            if side.tell(f"stale {place}", is_stale)[0]:
                side.compare(key, tensor)
                side.share(key.text, tensor)
            self._versions[place] = version
            self._updated.discard(id(tensor))

    def before_update(self, side: Side, optimizer: Any) -> list[tuple[Key, Any, Any]]:
        """Make the gradients equal, and return each parameter with its key and its sketch."""
        torch, call, found = sys.modules["torch"], side.numbered("optimizer"), []
        parameters = [each for group in optimizer.param_groups for each in group["params"] if is_plain(each)]
        for number, parameter in enumerate(parameters):
            module, name = self._owners.get(id(parameter), ("", f"parameter {number + 1}"))
            key, gradient = Key("backward", GRADIENT, module, name, call), parameter.grad
            if gradient is None:  # which counts as zeros, since releases differ in which of the two they leave
                gradient = torch.zeros((), dtype=parameter.dtype, device=parameter.device).expand(parameter.shape)
            if parameter.requires_grad and is_plain(gradient):
                side.compare(key, gradient)
            if is_plain(parameter.grad):
                side.share(key.text, parameter.grad, is_computed_with=False)
            if parameter.requires_grad:
                found.append((key._replace(phase="update", role=CHANGE), parameter, sketch(parameter)))
        return found

    def after_update(self, side: Side, optimizer: Any, before: list[tuple[Key, Any, Any]]) -> None:
        for key, parameter, old in before:
            new = sketch(parameter)
            change = new.sums - old.sums
            side.compare(key, parameter, new._replace(sums=change, norm=float(change.norm())))
            side.share(key.text, parameter)
            for name, tensor in optimizer.state.get(parameter, {}).items():
                if is_plain(tensor) and tensor.dim():  # a count of steps is the column's own
                    side.share(f"{key.text} {name}", tensor, is_computed_with=False)
            self._versions[f"{key.module}.{key.item}"] = parameter._version
            self._updated.add(id(parameter))

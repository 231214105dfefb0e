"""Compares what one call of a layer is given and returns, and hands on copies with the leader's values."""

from __future__ import annotations

import sys
from typing import Any, Sequence

from torchmatrix.portable.compared import ARGUMENT, INTO, OUT_OF, OUTPUT, Key, Measured
from torchmatrix.worker.comparing import channels, tensors
from torchmatrix.worker.comparing.choices import Choices
from torchmatrix.worker.comparing.frames import Frame
from torchmatrix.worker.comparing.gradients import Gradients
from torchmatrix.worker.comparing.side import ALWAYS, Met, Side
from torchmatrix.worker.comparing.sketch import rounding_of

_ALWAYS_BYTES = 64 << 20  # a model's own inputs and outputs up to this size are taken over in every step
_OTHER_FORM = 0.1  # an argument that needs no gradient and differs by this much may be the same mask in another form


class Boundary:
    def __init__(
        self, side: Side, gradients: Gradients, choices: Choices, around: Frame, frame: Frame, is_outermost: bool
    ) -> None:
        self._side, self._gradients, self._choices = side, gradients, choices
        self._around, self._frame, self._is_outermost = around, frame, is_outermost
        self._replaced: list[tuple[Any, Any, int]] = []  # an argument, what the layer got, and that one's version
        self._other_forms: list[Measured] = []

    def given(self, tensor: Any, item: str, had_equal_outputs: bool) -> Any:
        """Compare an argument, which the code around the layer has computed. Return what the layer gets."""
        side, around, frame, plain, values = self._side, self._around, self._frame, tensors.dense(tensor), None
        key = Key("input" if self._is_outermost else "forward", ARGUMENT, frame.name, item, frame.call)
        met = None if plain is None else self._meet(key, plain, maker=around, user=frame)
        if met is None or met.own.dtype != met.theirs.dtype:
            frame.has_equal_values &= side.is_all_equal or not tensor.requires_grad
        else:
            is_sound = around.has_equal_values and (had_equal_outputs or not self._is_outermost)
            measured = side.record(key, met, around.name, is_sound)
            around.is_exact &= not measured.error
            may_be_form = is_sound and not (self._is_outermost or tensor.requires_grad) and met.error > _OTHER_FORM
            if may_be_form or not met.fits:
                self._other_forms.append(measured)
            else:
                values, is_equal = side.values(met, tensor)
                frame.has_equal_values &= is_equal
        used = self._handed_on(tensor, values, key._replace(phase="backward", role=OUT_OF), frame, around)
        if used is not tensor:
            self._replaced.append((tensor, used, used._version))
        elif _has_gradient(tensor):
            around.merged.append(frame)
        return used

    def pass_on_writes(self) -> None:
        """Let an argument have what the layer has written in its place."""
        for original, used, version in self._replaced:
            if used._version != version:
                original.copy_(used)

    def returned(self, outputs: Sequence[tuple[Any, str]]) -> dict[int, Any]:
        """Compare the outputs, and return by their ids what the code around the layer gets."""
        measured = self._side.measured
        first = len(measured)
        used = {id(each): self._returned(each, item) for each, item in outputs}
        # An argument that differs is no finding if the layer's result does not.
        for argument in self._other_forms:
            results = measured[first:]
            if results and not any(each.odd or each.error > each.least for each in results):
                measured.remove(argument)
                first -= 1
            else:
                self._frame.has_equal_values = False
        return used

    def _returned(self, tensor: Any, item: str) -> Any:
        side, around, frame, plain = self._side, self._around, self._frame, tensors.dense(tensor)
        if plain is None:
            return tensor
        key = Key("forward", OUTPUT, frame.name, item, frame.call)
        around.computes_with(max(rounding_of(plain), frame.rounding if self._is_outermost else 0.0))
        met = self._meet(key, plain, maker=frame, user=around)
        values, is_equal = side.values(met, tensor) if met else (None, side.is_all_equal)
        if met:
            is_tie = self._choices.is_tie(plain, values) if met.error else None
            is_sound = frame.has_equal_values and not self._other_forms
            frame.is_exact &= not side.record(key, met, frame.name, is_sound, is_tie=is_tie).error
        self._choices.note(plain)
        around.has_equal_values &= is_equal
        return self._handed_on(tensor, values, key._replace(phase="backward", role=INTO), around, frame)

    def _handed_on(self, tensor: Any, values: Any, key: Key, maker: Frame, user: Frame) -> Any:
        """Both sides cut the graph alike, so that the gradient at the cut sums the same paths in each."""
        is_parameter = isinstance(tensor, sys.modules["torch"].nn.Parameter)
        if _has_gradient(tensor) and not (is_parameter or self._side.scope) and tensors.is_own_memory(tensor):
            return self._gradients.at_boundary(tensor, values, key, maker, user)
        return tensor if values is None else tensors.copy_with(tensor, values)

    def _meet(self, key: Key, plain: Any, maker: Frame, user: Frame) -> Met | None:
        is_always = self._is_outermost and plain.numel() * plain.element_size() <= _ALWAYS_BYTES
        users = [user.name, *[ALWAYS] * is_always]
        return self._side.meet(key.text, plain, users, maker.rounding, channel_dim=channels.dim_of(key, plain))


def _has_gradient(tensor: Any) -> bool:
    return bool(tensor.requires_grad and sys.modules["torch"].is_grad_enabled())

"""Compares the gradients that cross each layer's boundary, and goes on with the leader's."""

from __future__ import annotations

import collections
import functools
import weakref
from typing import Any, Callable, Sequence

from torchmatrix.portable.compared import GRADIENT, INTO, PROGRAM, Key
from torchmatrix.worker.comparing import channels, tensors
from torchmatrix.worker.comparing.frames import Frame
from torchmatrix.worker.comparing.names import Names
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.state import State
from torchmatrix.worker.process import dynamo

_Hook = Callable[[Any], Any]


class Gradients:
    def __init__(self, side: Callable[[], Side | None], names: Names, state: State, program: Frame) -> None:
        self._side, self._names, self._state, self._program = side, names, state, program
        self._reached: dict[str, list[Frame]] = collections.defaultdict(list)  # by layer, in this step
        self._hooked: dict[int, tuple[weakref.ref[Any], list[Any]]] = {}  # each parameter, with its modules
        self.is_busy = False

    def begin_step(self) -> None:
        self._reached.clear()

    def at_boundary(self, tensor: Any, values: Any, key: Key, maker: Frame, user: Frame) -> Any:
        """Return the tensor to go on with. `maker` will compute its gradient, and `user` go on with that."""

        def crossing(side: Side, gradient: Any) -> Any:
            gradient, is_equal = self._compared(side, key, gradient, [maker], user)
            user.has_equal_gradients &= is_equal
            if key.role == INTO and not user.has_gradient:
                user.has_gradient = True
                self._reached[user.name].append(user)
            return gradient

        return tensors.with_own_gradient(tensor, values, self._hook(crossing))

    def of_parameters(self, modules: Sequence[Any]) -> None:
        """Compare the gradients of these modules' parameters from now on, before they are accumulated."""
        for module in modules:
            for name, parameter in module._parameters.items():
                known = self._hooked.get(id(parameter))
                if known and known[0]() is parameter:
                    known[1].extend([] if any(module is each for each in known[1]) else [module])
                elif tensors.dense(parameter) is not None and parameter.requires_grad and parameter.is_leaf:
                    owners = [module]
                    self._hooked[id(parameter)] = weakref.ref(parameter), owners
                    key = Key("backward", GRADIENT, self._names.of(module) or "", name)
                    parameter.register_hook(
                        self._hook(functools.partial(self._of_parameter, key, owners, id(parameter)))
                    )

    def _of_parameter(self, key: Key, owners: Sequence[Any], parameter: int, side: Side, gradient: Any) -> Any:
        layers = [layer for layer in map(self._names.layer_of, owners) if layer is not None]
        makers = [frame for layer in layers for frame in self._reached[layer]]
        gradient, is_equal = self._compared(side, key, gradient, makers or [self._unreached(side)], self._program)
        self._program.has_equal_gradients &= is_equal
        self._state.with_gradient.add(parameter)
        return gradient

    def _unreached(self, side: Side) -> Frame:
        """Stand in for the code that has used a parameter without calling its layer."""
        frame = Frame(PROGRAM)
        frame.rounding, frame.has_gradient, frame.is_exact = self._program.rounding, side.is_all_equal, False
        return frame

    def _compared(self, side: Side, key: Key, gradient: Any, makers: Sequence[Frame], user: Frame) -> tuple[Any, bool]:
        """Return the gradient to go on with, and whether it is the leader's."""
        key, plain = key._replace(call=f"{key.call} {side.count(key.text)}"), tensors.dense(gradient)
        if plain is None:
            return gradient, side.is_all_equal
        rounding, dim = max(each.rounding for each in makers), channels.dim_of(key, plain)
        if (met := side.meet(key.text, plain, [user.name], rounding, is_gradient=True, channel_dim=dim)) is None:
            return gradient, side.is_all_equal
        is_sound, is_exact = all(each.is_equal_backward for each in makers), all(each.is_exact for each in makers)
        side.record(key, met, makers[0].name, is_sound, may_jump=not is_exact)
        values, is_equal = side.values(met, gradient)
        return gradient if values is None else tensors.copy_with(gradient, values), is_equal

    def _hook(self, step: Callable[[Side, Any], Any]) -> _Hook:
        def compare(gradient: Any) -> Any:
            side, self.is_busy = self._side(), True
            try:
                return step(side, gradient) if side else gradient
            finally:
                self.is_busy = False

        @dynamo.never_compiled
        def hook(gradient: Any) -> Any:
            return gradient if gradient is None or dynamo.is_tracing() else dynamo.untraced(compare, gradient)

        # Without this mark, torch.save warns of the hook.
        hook.__torch_unserializable__ = True  # type: ignore[attr-defined]  # not a patch
        return hook

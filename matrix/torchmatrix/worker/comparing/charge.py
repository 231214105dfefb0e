"""Decides which of a process's threads is compared step by step. The calls of the others are paired by their inputs."""

from __future__ import annotations

import sys
import threading
import weakref
from typing import Any, Iterator


class Charge:
    """That is the main thread, until another begins to train. In the worker of a pool or a server it is none."""

    def __init__(self, program: Any) -> None:
        self._program, self._has_called = program, False
        self._main = self._thread = threading.current_thread()
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.is_pooled = self.has_moved = self.has_trained = False

    @property
    def may_train(self) -> bool:
        return bool(self.optimizers) or self.has_trained

    def is_here(self) -> bool:
        return not self.is_pooled and threading.get_ident() == self._thread.ident

    def moves_here(self, model: Any) -> bool:
        """Take note of a model's call, and return whether this thread is in charge from now on.

        Only one thread ever takes over, since which of two comes first is a matter of chance.
        """
        program, start = self._program, self._program.start
        if not self._has_called and program.following.rank is None:
            self.is_pooled = start.is_pooled or (start.may_be_pooled and not self.optimizers)
        self._has_called = True
        is_free = not (self.is_pooled or self.has_moved or self.has_trained or self.is_here())
        moves = is_free and model.training and sys.modules["torch"].is_grad_enabled() and self._is_trained(model)
        if moves:
            self._thread, self.has_moved = threading.current_thread(), True
        elif self._thread is not self._main and not self._thread.is_alive():
            self._thread = self._main
        program.turns.thread = None if self.is_pooled else self._thread.ident
        return bool(moves)

    def is_trained_in_a_thread(self, model: Any) -> bool:
        return self._thread is not self._main and self._is_trained(model)

    def _is_trained(self, model: Any) -> bool:
        own = set(map(id, model.parameters()))
        return any(id(each) in own for optimizer in list(self.optimizers) for each in held_by(optimizer))


def held_by(optimizer: Any) -> Iterator[Any]:
    """Yield an optimizer's parameters, and the tensors of their state."""
    for parameter in (each for group in optimizer.param_groups for each in group["params"]):
        yield parameter
        yield from filter(sys.modules["torch"].is_tensor, optimizer.state.get(parameter, {}).values())

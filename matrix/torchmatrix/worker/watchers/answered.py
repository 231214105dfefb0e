"""Sketches what a server's models are given and what they return, in whichever thread they are called."""

from __future__ import annotations

import hashlib
import sys
import threading
from time import perf_counter, sleep
from typing import Any

from torchmatrix.portable.served import ModelCall, Sketched
from torchmatrix.worker import events
from torchmatrix.worker.comparing import containers, tensors
from torchmatrix.worker.comparing.names import Names
from torchmatrix.worker.comparing.sketch import disturbed, rounding_of, sketch
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST_CALLS = 400
_CALLS_WITH_LAYERS = 8  # the layers only tell where a difference begins
_MOST_TENSORS = 16
_DELAYED_CALLS, _LEAST_DELAY_S, _LONGEST_DELAY_S = 20, 0.02, 2.0
_TF32_ROUNDING = 2.0**-10


class _Running(threading.local):
    depth = 0
    call: ModelCall | None = None


class Watcher(BaseWatcher):
    """With the option `disturbs`, each layer's output moves by a rounding error, and the first calls take longer.

    What then changes in a response shows how far rounding carries, and which of its numbers are times.
    """

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._running, self._lock = _Running(), threading.Lock()
        self._calls: list[ModelCall] = []
        self._names: Names | None = None
        self._begun = 0
        events.MODULE_CALL.subscribe(self._on_module, needed_by=["result"])
        events.FORWARD_CALL.subscribe(self._on_forward, needed_by=())

    def read(self) -> Any:
        return self._calls

    def _on_forward(self, call: events.Call) -> events.Listening:
        if not self._running.depth:
            yield from self._on_module(call)

    def _on_module(self, call: events.Call) -> events.Listening:
        running, module, began_s = self._running, call.arguments[0], perf_counter()
        if not running.depth:
            running.call, number = self._begin(call), self._begun
        running.depth += 1
        try:
            yield
        finally:
            running.depth -= 1
        if self.options.get("disturbs") and next(module.children(), None) is None:
            call.result = _disturbed(call.result)
        if (whole := running.call) is None:
            return
        found = [each for each, _ in containers.by_tensor(call.result)]
        whole["rounding"] = max([whole["rounding"], *map(_rounding, found)])
        if not running.depth:
            whole["outputs"] = _sketched(call.result)
            self._calls.append(whole)
            if self.options.get("disturbs") and number <= _DELAYED_CALLS:
                sleep(min(_LONGEST_DELAY_S, _LEAST_DELAY_S + perf_counter() - began_s))
        elif "layers" in whole and self._names and (name := self._names.of(module)) is not None:
            whole["layers"].setdefault(name, _sketched(call.result))

    def _begin(self, call: events.Call) -> ModelCall | None:
        module, given = call.arguments[0], [call.arguments[1:], call.options]
        with self._lock:
            self._begun += 1
            if self._begun > _MOST_CALLS or any(tensors.is_traced(each) for _, each in containers.found_in(given)):
                return None
            self._names = self._names or Names()
            self._names.model_of(module)
            has_layers = self._begun <= _CALLS_WITH_LAYERS
        plain = [each for each in (*call.arguments[1:], *call.options.items()) if _is_plain(each)]
        begun = ModelCall(
            model=type(getattr(module, "_orig_mod", module)).__name__,
            name=self._names.of(module) or "",
            at_s=self.around.now_s(),
            plain=hashlib.sha256(repr(plain).encode()).hexdigest()[:16],
            inputs=_sketched(given),
            rounding=0.0,
        )
        return {**begun, "layers": {}} if has_layers else begun


def _is_plain(value: Any) -> bool:
    is_container = isinstance(value, (list, tuple))
    return all(map(_is_plain, value)) if is_container else value is None or isinstance(value, (str, bytes, int, float))


def _sketched(value: Any) -> dict[str, Sketched]:
    found = [(tensors.dense(each), path) for each, path in containers.by_tensor(value)[:_MOST_TENSORS]]
    with tensors.unseen():
        return {path: Sketched(*sketch(each)[:6], rounding_of(each)) for each, path in found if each is not None}


def _rounding(tensor: Any) -> float:
    """On a GPU, convolutions in float32 use TF32 by default."""
    is_tf32 = tensor.is_cuda and tensor.dtype == sys.modules["torch"].float32
    return _TF32_ROUNDING if is_tf32 else rounding_of(tensor)


def _disturbed(value: Any) -> Any:
    if type(value) is not sys.modules["torch"].Tensor or not value.is_floating_point():
        return value
    if not tensors.is_own_memory(value) or not value.dim():
        return value
    plain = value.detach()
    moved = disturbed(plain.contiguous().clone(), rounding_of(value))
    return value + (moved - plain).nan_to_num(0.0, 0.0, 0.0)

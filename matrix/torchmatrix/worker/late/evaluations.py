"""Notes the size of each output of a model, and lets a column evaluate on the baseline's weights.

Training parts two columns, by rounding or by other dropout masks. On equal weights an evaluation can still be compared.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from typing import Any, Callable, Iterator

from torchmatrix.worker import events
from torchmatrix.worker.column import device
from torchmatrix.worker.late.saving import parts

_MOST_OUTPUTS = 2000
_MOST_BYTES = 2 << 30  # of weights, over the whole pass
_ELEMENTS = 1 << 20  # at a time, so that neither column needs more memory for it


class Evaluations:
    """The baseline `leads`, and leaves its weights in the folder. Without one, outputs are only noted."""

    def __init__(self, folder: str, leads: bool, updates: Callable[[], int]) -> None:
        self._folder, self._leads, self._updates, self._pid = folder, leads, updates, os.getpid()
        self.outputs: list[tuple[int, float, bool]] = []  # an element's size, the mean magnitude, and `is_equal`
        self._shared: dict[int, tuple[int, bool]] = {}  # by model: after how many updates, and whether that worked
        self._count, self._room, self._is_equal = 0, _MOST_BYTES, False

    def before(self, call: events.Call) -> None:
        torch, model, self._is_equal = sys.modules["torch"], call.arguments[0] if call.arguments else None, False
        if not (self._is_on() and self._folder and isinstance(model, torch.nn.Module)) or model.training:
            return
        if self._shared.get(id(model), (-1,))[0] != self._updates():
            self._count, self._shared[id(model)] = self._count + 1, (self._updates(), False)
            with contextlib.suppress(Exception):  # another model than the baseline's, or one without plain weights
                (self._give if self._leads else self._take)(model, os.path.join(self._folder, f"weights-{self._count}"))
                self._shared[id(model)] = self._updates(), True
        self._is_equal = self._shared[id(model)][1]

    def after(self, call: events.Call) -> None:
        if not self._is_on():
            return
        torch = sys.modules["torch"]
        with contextlib.suppress(Exception):  # a tensor without values, as while a model is exported
            plain = [each for _, each in parts(call.result) if type(each) is torch.Tensor and each.is_floating_point()]
            self.outputs.append((plain[0].element_size(), float(plain[0].detach().abs().mean()), self._is_equal))
        if self._folder and not self._is_equal:
            # Dropout takes another amount of random numbers in another release, which would change the next batch.
            torch.manual_seed(len(self.outputs))

    def end(self) -> None:
        self._folder = ""

    def _is_on(self) -> bool:
        jit = getattr(sys.modules["torch"], "jit", None)
        if jit is None or jit.is_tracing() or device.is_capturing():
            return False
        return len(self.outputs) < _MOST_OUTPUTS and os.getpid() == self._pid

    def _give(self, model: Any, path: str) -> None:
        self._room -= sum(each.numel() * each.element_size() for _, each in _pieces(model))
        if self._room >= 0:
            with open(path, "wb") as file:
                pickle.dump(_layout(model), file)
                for _, piece in _pieces(model):
                    pickle.dump(piece.to("cpu", copy=True), file)

    def _take(self, model: Any, path: str) -> None:
        with open(path, "rb") as file:
            if pickle.load(file) != _layout(model):
                raise ValueError("another model")
            for _, piece in _pieces(model):
                piece.copy_(pickle.load(file))


def _layout(model: Any) -> list[tuple[str, list[int]]]:
    return [(name, list(piece.shape)) for name, piece in _pieces(model)]


def _pieces(model: Any) -> Iterator[tuple[str, Any]]:
    torch = sys.modules["torch"]
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise TypeError("a sharded or a made-up tensor")
        rows = tensor.data if tensor.dim() else tensor.data.view(1)
        yield from ((name, each) for each in rows.split(max(1, _ELEMENTS * len(rows) // max(1, rows.numel()))))

"""Compares two columns' outputs element by element, where their summaries agree and their digests do not."""

from __future__ import annotations

import os
import sys
from typing import Any

from torchmatrix.portable.messages import ElementsOrder
from torchmatrix.portable.tolerances import tolerance
from torchmatrix.worker.callables.fingerprint import leaves, plain
from torchmatrix.worker.column.exchange import Reader, Writer

_CHUNK = 1 << 22


class Elements:
    """The baseline writes its tensors to a folder, and the other column reads them."""

    def __init__(self, order: ElementsOrder) -> None:
        self._folders = order["folder"], order["writes"]
        self.worst = ""  # the first difference beyond rounding, in words

    def add(self, value: Any, path: str) -> None:
        torch: Any = sys.modules["torch"]
        root, writes = self._folders
        folder = os.path.join(root, path or "call")
        os.makedirs(folder, exist_ok=True)
        other: Any = Writer(folder) if writes else Reader(folder)
        for name, leaf in leaves(value, path):
            if isinstance(leaf, torch.Tensor) and writes:
                other.put(name, tensor=plain(leaf))
            elif isinstance(leaf, torch.Tensor) and not self.worst and (before := other.tensor(name)) is not None:
                self.worst = _difference(name, before, plain(leaf))
        if writes:
            other.close()


def _difference(name: str, before: Any, after: Any) -> str:
    if before.shape != after.shape or not before.numel():
        return ""
    allowed, wide = tolerance(str(before.dtype)[len("torch.") :]), "cdouble" if before.is_complex() else "double"
    chunks = list(zip(before.reshape(-1).split(_CHUNK), after.reshape(-1).split(_CHUNK)))
    scale = sum(float(getattr(old, wide)().abs().nan_to_num(0, 0, 0).sum()) for old, _ in chunks) / before.numel()
    count, first = 0, ""
    for number, pair in enumerate(chunks):
        old, new = (getattr(each, wide)() for each in pair)
        wrong = ((old - new).abs() > allowed * (old.abs() + scale)).nonzero()
        if len(wrong) and not count:
            at = int(wrong[0])
            first = f"element {number * _CHUNK + at}, {old[at].item():.6g}, became {new[at].item():.6g}"
        count += len(wrong)
    return f"Output{' ' + name if name else ''}: {count} of {before.numel()} elements differ; {first}." if count else ""

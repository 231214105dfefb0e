"""Compares two columns' outputs element by element, where their summaries agree and their digests do not."""

from __future__ import annotations

import os
import sys
from typing import Any

from torchmatrix.portable.messages import ElementsOrder
from torchmatrix.portable.tolerances import excess, tolerance
from torchmatrix.worker.callables.fingerprint import leaves, plain
from torchmatrix.worker.column.exchange import Reader, Writer

_CHUNK = 1 << 22


class Elements:
    """The baseline writes its tensors to a folder, and the other column reads them."""

    def __init__(self, order: ElementsOrder) -> None:
        self._folders = order["folder"], order["writes"]
        self.worst: dict[str, Any] | None = None  # the first difference beyond rounding, as an OutputChange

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


def _difference(name: str, before: Any, after: Any) -> dict[str, Any] | None:
    if before.shape != after.shape or not before.numel():
        return None
    allowed, wide = tolerance(str(before.dtype)[len("torch.") :]), "cdouble" if before.is_complex() else "double"
    chunks = list(zip(before.reshape(-1).split(_CHUNK), after.reshape(-1).split(_CHUNK)))
    scale = sum(float(getattr(old, wide)().abs().nan_to_num(0, 0, 0).sum()) for old, _ in chunks) / before.numel()
    count, first, found = 0, 0, {"kind": "elements", "path": name}
    for number, pair in enumerate(chunks):
        old, new = (getattr(each, wide)() for each in pair)
        wrong = (excess(old, new, allowed, allowed * scale) > 0).nonzero()
        if len(wrong) and not count:
            at = int(wrong[0])
            first = number * _CHUNK + at
            found.update(before=f"{old[at].item():.6g}", after=f"{new[at].item():.6g}")
        count += len(wrong)
    return {**found, "elements": [count, before.numel(), first]} if count else None

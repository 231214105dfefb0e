"""Gives a process its own copy of the weights that it shares with others, as in Hogwild.

Another process may change them in the middle of a layer's call, and then nobody knows what that call was given.
"""

from __future__ import annotations

import sys
from typing import Any, Iterable

from torchmatrix.worker import patches
from torchmatrix.worker.comparing import tensors


class SharedWeights:
    def __init__(self) -> None:
        self._has_sent_cuda = False  # or received. A tensor on a GPU always calls itself shared
        self._own: set[int] = set()  # the addresses of the copies
        self.were_copied = False
        for name in ("_share_cuda_", "_new_shared_cuda"):
            path = f"torch:UntypedStorage.{name}"
            patches.replace(path, patches.around(self._passing), needed_by=(), optional=True)

    def copy(self, held: Iterable[Any]) -> None:
        with tensors.unseen():
            for tensor in held:
                for each in (tensor, tensor.grad if tensor.is_leaf else None):
                    if each is not None and self._is_shared(each):
                        each.data = each.data.clone()  # not a patch
                        self._own.add(each.data_ptr())
                        self.were_copied = True

    def _is_shared(self, tensor: Any) -> bool:
        torch: Any = sys.modules["torch"]
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            return False
        if tensor.is_cuda:
            return self._has_sent_cuda and tensor.data_ptr() not in self._own
        return tensor.device.type == "cpu" and bool(tensor.is_shared())

    def _passing(self, real: Any, *arguments: Any, **options: Any) -> Any:
        self._has_sent_cuda = True
        return real(*arguments, **options)

"""Notes for each call of a layer whether it has had the leader's inputs, and in what precision it computes."""

from __future__ import annotations

import sys
from typing import Any

from torchmatrix.worker.column.describing import read_setting

_TF32 = 1e-3  # it keeps ten bits


class Frame:
    """One call of a layer, or the program around all of them.

    Its inputs are its arguments, its parameters and what the layers inside it return. In the backward pass they are
    also the gradients of its outputs and of those layers' arguments.
    """

    def __init__(self, name: str, call: str = "", module: int = 0) -> None:
        self.name, self.call, self.module = name, call, module  # the last is an id
        self.rounding = 0.0  # of the coarsest dtype that it computes in
        self.has_equal_values = self.has_equal_gradients = True
        self.has_gradient = False  # that of an output has arrived
        self.is_exact = True  # all that it has computed is the leader's to the last bit
        self.merged: list[Frame] = []  # calls inside it whose backward pass cannot be told from its own

    @property
    def is_equal_backward(self) -> bool:
        is_equal = self.has_equal_values and self.has_equal_gradients and self.has_gradient
        return is_equal and all(each.is_equal_backward for each in self.merged if each.has_gradient)

    def computes_with(self, rounding: float) -> None:
        self.rounding = max(self.rounding, rounding)


def rounding_in(device: str, parameters: list[Any], is_recurrent: bool = False) -> float:
    """Return the rounding error of what autocast or TF32 may compute a layer in; 0 if neither applies."""
    torch: Any = sys.modules["torch"]
    if device not in ("cpu", "cuda"):
        return 0.0
    if hasattr(torch, "get_autocast_dtype"):
        dtype = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    elif device == "cpu":
        dtype = torch.is_autocast_cpu_enabled() and torch.get_autocast_cpu_dtype()
    else:
        dtype = torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype()
    if dtype or device == "cpu":
        return float(torch.finfo(dtype).eps) if dtype else 0.0
    # Only some of a library's algorithms use TF32, and cuDNN may pick one by timing them.
    uses_cudnn = is_recurrent or any(each.dim() > 2 for each in parameters)
    allows = read_setting("backends.cuda.matmul.allow_tf32") or (
        uses_cudnn and read_setting("backends.cudnn.allow_tf32")
    )
    return _TF32 if allows else 0.0

"""Reduces a tensor of any size to a few numbers, from which its distance to another tensor can be estimated.

Rows of a fixed width are added up with random signs. That is linear, keeps the L2 norm on average, and lets every
element count.
"""

from __future__ import annotations

import contextlib
import functools
import math
import random
import sys
from typing import Any, Callable, NamedTuple, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_WIDTH, _ROWS = 127, 8191  # primes, so that no shape of the program's lines up with them


class Sketch(NamedTuple):
    sums: Any  # on the CPU, in float64
    shape: list[int]
    dtype: str
    norm: float
    nans: int
    infinities: int
    positives: int


@functools.lru_cache(maxsize=None)
def signs(device: Any) -> Any:
    torch, draw = sys.modules["torch"], random.Random(0)
    with torch.inference_mode(False):
        return torch.tensor([draw.choice((-1.0, 1.0)) for _ in range(_ROWS)], dtype=torch.float64, device=device)


def is_plain(value: Any) -> bool:
    """Return whether a value is a dense tensor with memory of its own."""
    torch = sys.modules["torch"]
    if type(value) not in (torch.Tensor, getattr(torch.nn, "Parameter", None)) or not hasattr(value, "layout"):
        return False
    if value.layout != torch.strided or value.is_quantized or value.is_meta or value.is_nested:
        return False
    try:
        return bool(value.data_ptr() or not value.numel())
    except RuntimeError:  # inside torch.func
        return False


def unseen(function: F) -> F:
    """Keep a function's own operators out of dispatch modes, where each would cost several times as much."""

    @functools.wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        guard = sys.modules["torch"]._C._DisableTorchDispatch()
        try:
            with (
                guard if hasattr(guard, "__enter__") else contextlib.nullcontext()
            ):  # before 2.1 it acts while it lives
                return function(*arguments, **options)
        finally:
            del guard

    return cast("F", guarded)


@unseen
def sketch(tensor: Any) -> Sketch:
    torch: Any = sys.modules["torch"]
    plain = tensor.detach().cpu() if tensor.device.type == "mps" else tensor.detach()
    flat = (torch.view_as_real(plain.resolve_conj()) if plain.is_complex() else plain).reshape(-1)
    sums, squares, positives = _summed(flat, clean=False)
    nans = infinities = 0
    if not math.isfinite(squares):
        nans, infinities = int(flat.isnan().sum()), int(flat.isinf().sum())
        sums, squares, positives = _summed(flat, clean=True)
    dtype = str(tensor.dtype)[len("torch.") :]
    return Sketch(sums, list(tensor.shape), dtype, math.sqrt(squares), nans, infinities, positives)


def _summed(flat: Any, clean: bool) -> tuple[Any, float, int]:
    torch: Any = sys.modules["torch"]
    weights = signs(flat.device)
    total: Any = None
    for number, chunk in enumerate(flat.split(_WIDTH * _ROWS)):
        wide = chunk.double().nan_to_num(0.0, 0.0, 0.0) if clean else chunk.double()
        rows, rest = divmod(len(wide), _WIDTH)
        sums = weights[:rows] @ wide[: rows * _WIDTH].view(rows, _WIDTH)
        sums[:rest] += wide[rows * _WIDTH :]
        found = torch.cat([-sums if number % 3 == 1 else sums, wide.dot(wide)[None], (wide > 0).sum().double()[None]])
        total = found if total is None else total + found
    total = total.cpu()
    return total[:_WIDTH], float(total[_WIDTH]), int(total[_WIDTH + 1])


def disturbed(tensor: Any, rounding: float) -> Any:
    """Move each element of a dense tensor by one rounding error, up or down, and return it."""
    torch: Any = sys.modules["torch"]
    if tensor.is_floating_point() and tensor.element_size() > 1 and tensor.dim():
        factors = 1 + max(rounding, torch.finfo(tensor.dtype).eps) * signs(tensor.device).repeat(
            min(_WIDTH, 1 + tensor.numel() // _ROWS)
        )
        for chunk in tensor.view(-1).split(len(factors)):
            # Whole numbers stay, since a program may use them as masks or counts.
            moved = (chunk.double() * factors[: len(chunk)]).to(chunk.dtype)
            chunk.copy_(torch.where((chunk == chunk.float().round()) | ~moved.isfinite(), chunk, moved))
    return tensor

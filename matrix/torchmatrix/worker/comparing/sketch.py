"""Reduces a tensor of any size to a few numbers, from which its distance to another tensor can be estimated.

The elements are added up with random signs, on the tensor's own device. That is linear, keeps the L2 norm on average,
and lets every element count.
"""

from __future__ import annotations

import functools
import math
import random
import sys
import threading
from typing import Any, NamedTuple, Sequence

from torchmatrix.portable.compared import is_coarse

_SUMS = 127
_WIDTH = 16381  # of a row; a prime, so that no shape of the program's lines up with it
_SMALL = 1 << 18  # elements
_MIXES = 4  # of the rows. With one, an error that is equal in all rows would rest on a single random sum
_ROWS = {"cpu": 16}  # at a time, so that they stay in the cache
_DEVICE_ROWS = 1024
_MOST_ROWS = 1 << 14  # after so many their signs repeat
_FINE_STEP = 4  # roundings, so that a disturbance flips more ReLUs than another release's rounding does
_own = threading.local()


class Sketch(NamedTuple):
    sums: Sequence[float]  # of the finite elements
    norm: float
    shape: tuple[int, ...]
    dtype: str
    nans: int = 0
    infinities: int = 0
    not_finite: Sequence[float] = ()  # the sums of a mask of those

    def distance(self, other: Sketch) -> float:
        """Return the relative distance in the L2 norm."""
        error = math.dist(self.sums, other.sums) / (max(self.norm, other.norm) or 1.0)
        if self.not_finite and other.not_finite:
            count = max(each.nans + each.infinities for each in (self, other))
            error = max(error, math.dist(self.not_finite, other.not_finite) / math.sqrt(count))
        return error

    def change_from(self, earlier: Sketch) -> Sketch:
        sums = tuple(new - old for new, old in zip(self.sums, earlier.sums))
        return self._replace(sums=sums, norm=math.hypot(*sums))


@functools.lru_cache(maxsize=None)
def _signs(device: Any, seed: int, count: int) -> Any:
    torch: Any = sys.modules["torch"]
    bits = format(random.Random(seed).getrandbits(_MIXES * count), f"0{_MIXES * count}b")
    with torch.inference_mode(False):
        digits = torch.frombuffer(bytearray(bits.encode()), dtype=torch.uint8).to(device, torch.float64)
        return (2 * (digits - ord("0")) - 1).view(_MIXES, count)


def sketch(tensor: Any) -> Sketch:
    """Return the sketch of a dense tensor that needs no gradient."""
    torch: Any = sys.modules["torch"]
    plain = tensor.cpu() if tensor.device.type == "mps" else tensor
    flat = (torch.view_as_real(plain.resolve_conj()) if plain.is_complex() else plain).reshape(-1)
    found = Sketch(*_summed(flat), tuple(tensor.shape), str(tensor.dtype)[len("torch.") :])
    if math.isfinite(found.norm):
        return found
    flat = flat if flat.element_size() > 1 else flat.half()
    sums, norm = _summed(flat.nan_to_num(0.0, 0.0, 0.0))
    counts = int(flat.isnan().sum()), int(flat.isinf().sum())
    return Sketch(sums, norm, found.shape, found.dtype, *counts, _summed(~flat.isfinite())[0] if any(counts) else ())


def _summed(flat: Any) -> tuple[Sequence[float], float]:
    """A small tensor's elements each have a sign of their own. A large one's rows are mixed first."""
    torch: Any = sys.modules["torch"]
    rows = len(flat) // _WIDTH if len(flat) > _SMALL else 0
    rest = len(flat) - rows * _WIDTH
    length = _WIDTH if rows else rest
    row = _room(length + -length % _SUMS, flat.device)
    row[rest:].zero_()
    tail = row[:rest].copy_(flat[rows * _WIDTH :])
    squares = tail.dot(tail)
    tail.mul_(_signs(flat.device, 0, _SMALL // _MIXES).view(-1)[:rest])
    if rows:
        down, mixed = _signs(flat.device, 1, _MOST_ROWS), tail.new_zeros(_MIXES, _WIDTH)
        at_a_time = _ROWS.get(flat.device.type, _DEVICE_ROWS)
        wide = tail.new_empty(min(rows, at_a_time), _WIDTH)
        for first in range(0, rows, at_a_time):
            count, start = min(at_a_time, rows - first), first % _MOST_ROWS
            chunk = wide[:count].view(-1).copy_(flat[first * _WIDTH : (first + count) * _WIDTH])
            mixed.addmm_(down[:, start : start + count], wide[:count])
            squares += chunk.dot(chunk)
        row[:_WIDTH].add_(mixed.mul_(_signs(flat.device, 3, _WIDTH)).sum(0), alpha=1 / math.sqrt(_MIXES))
    *sums, squares = torch.cat([row.view(-1, _SUMS).sum(0), squares[None]]).tolist()
    return tuple(sums), math.sqrt(squares)


def _room(count: int, device: Any) -> Any:
    """Return room for so many doubles. On the host it is used again, since new pages cost more than the sums."""
    torch: Any = sys.modules["torch"]
    if device.type != "cpu":
        return torch.empty(count, dtype=torch.float64, device=device)
    if not hasattr(_own, "row"):
        with torch.inference_mode(False):
            _own.row = torch.empty(_SMALL + _SUMS, dtype=torch.float64, device=device)  # not a patch
    return _own.row[:count]


def rounding_of(tensor: Any) -> float:
    """Return the relative size of one rounding error; 0 for whole numbers."""
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    return float(sys.modules["torch"].finfo(tensor.dtype).eps) if is_inexact else 0.0


def disturbed(tensor: Any, rounding: float) -> Any:
    """Move the elements of a contiguous tensor of our own as rounding would, up or down, and return it."""
    torch: Any = sys.modules["torch"]
    if tensor.is_floating_point() and tensor.element_size() > 1 and tensor.dim():
        rounding, signs = max(rounding, rounding_of(tensor)), _signs(tensor.device, 2, _WIDTH)
        # In 16 bits the least move is a whole unit in the last place, so only a quarter of the elements get it.
        moves = signs[0] * ((signs[1] > 0) & (signs[2] > 0) if is_coarse(rounding) else _FINE_STEP)
        rows = min(_ROWS.get(tensor.device.type, _DEVICE_ROWS // 4), 1 + tensor.numel() // _WIDTH)
        factors = (1 + rounding * moves).repeat(rows)
        for chunk in tensor.view(-1).split(len(factors)):
            # Whole numbers stay, since a program may use them as masks or counts.
            moved = (chunk * factors[: len(chunk)]).to(chunk.dtype)
            chunk.copy_(torch.where((chunk == chunk.float().round()) | ~moved.isfinite(), chunk, moved))
    return tensor

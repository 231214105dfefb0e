"""Picks a tensor's small channels, so that they can be judged by themselves.

In 16 bits the rounding of a few large channels is more than a fault in all the others. The gradients of an attention
layer's queries and keys, which share a tensor with those of its values, are such a case.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

from torchmatrix.portable.compared import GRADIENT, Key
from torchmatrix.worker.comparing.sketch import Sketch, sketch

_SMALL = 0.25  # of the root mean square of all channels
_FEWEST_ELEMENTS = 256  # in all small channels together. The error of fewer is too much a matter of chance
_MOST_ELEMENTS = 1 << 22  # of a tensor's first rows, which stand for all, so that no large copy is made
_MOST_SEQUENCE_DIMS = 3  # a tensor with more has the layout of images or of attention heads


class Small(NamedTuple):
    dim: int
    mask: bytes
    sketch: Sketch

    def sketch_in(self, plain: Any) -> Sketch:
        """Return the sketch of the same channels in another tensor of that shape."""
        return _sketch_of(_rows(plain, self.dim), self.mask)


def dim_of(key: Key, plain: Any) -> int | None:
    """Return the dimension in which a tensor's channels lie. A weight's are those of its layer's output."""
    if plain.dim() < 2 or not plain.is_floating_point() or plain.element_size() == 1:
        return None
    return 0 if key.role == GRADIENT else -1 if plain.dim() <= _MOST_SEQUENCE_DIMS else 1


def small(plain: Any, dim: int) -> Small | None:
    """Return the channels that are much smaller than the rest and not all zero, if there are enough."""
    if plain.numel() <= _FEWEST_ELEMENTS:
        return None
    rows = _rows(plain, dim)
    squares = rows.float().square().sum(1)
    mask = bytes(((squares > 0) & (squares < _SMALL**2 * squares.mean())).tolist())
    is_enough = mask.count(1) * rows.shape[1] >= _FEWEST_ELEMENTS
    return Small(dim, mask, _sketch_of(rows, mask)) if is_enough else None


def _rows(plain: Any, dim: int) -> Any:
    """Return a row for each channel."""
    moved = plain.movedim(dim, 0)
    for at in range(1, moved.dim()):
        moved = moved.narrow(at, 0, math.ceil(moved.shape[at] * min(1, _MOST_ELEMENTS / moved.numel())))
    return moved.flatten(1)


def _sketch_of(rows: Any, mask: bytes) -> Sketch:
    torch: Any = sys.modules["torch"]
    return sketch(rows[torch.frombuffer(bytearray(mask), dtype=torch.bool).to(rows.device)])

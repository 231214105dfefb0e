"""Tells whether an index that differs between the columns was chosen on a near tie."""

from __future__ import annotations

from typing import Any

from torchmatrix.worker.comparing.sketch import rounding_of
from torchmatrix.worker.comparing.tensors import unseen

_NEAR_TIE = 32  # rounding errors of the largest score
_MOST_SCORES = 1 << 24


class Choices:
    def __init__(self) -> None:
        self._scores: Any = None  # the last floating output, from which a token may be chosen

    def note(self, output: Any) -> None:
        if output.is_floating_point():
            self._scores = output if output.dim() and output.numel() <= _MOST_SCORES else None

    def is_tie(self, own: Any, theirs: Any) -> bool | None:
        """Return None unless both are indices into the last scores."""
        scores = self._scores
        if theirs is None or scores is None or rounding_of(own) or own.numel() * scores.shape[-1] != scores.numel():
            return None
        with unseen():
            rows = scores.cpu().reshape(own.numel(), -1).double()
            picks = [each.cpu().reshape(-1, 1).long() for each in (own, theirs)]
            if any(bool(((each < 0) | (each >= rows.shape[1])).any()) for each in picks):
                return None
            gaps = (rows.gather(1, picks[0]) - rows.gather(1, picks[1])).abs()
            allowed = _NEAR_TIE * rounding_of(scores) * rows.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True)
            return bool((gaps <= allowed).all())

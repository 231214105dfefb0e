"""One process's part in one step: the leader writes, and the follower compares and takes over."""

from __future__ import annotations

import collections
import contextlib
import sys
from typing import Any, Iterator

from torchmatrix.portable.compared import Key, StepCompared
from torchmatrix.worker.column.exchange import Reader, Writer
from torchmatrix.worker.comparing.sketch import Sketch, disturbed, sketch, unseen

_MOST_KEYS = 30_000  # in a step
_MOST_BYTES = 8 << 30  # that the leader writes in a step
_OWN_ROUNDING = 1e-13  # of the sketches themselves


class Side:
    def __init__(self, folder: str, leads: bool, rounding: float | None) -> None:
        """With `rounding`, the follower moves what it takes over by so much, to show what rounding does."""
        self.leads, self._rounding = leads, rounding
        self.writer = Writer(folder) if leads else None
        self.reader = None if leads else Reader(folder)
        self._counts: collections.Counter[str] = collections.Counter()
        self.found = StepCompared(errors={}, odd=[], random=[], unmatched=[], ties=[], losses=[], roundings={})

    @property
    def is_full(self) -> bool:
        return len(self._counts) > _MOST_KEYS

    def numbered(self, name: str) -> str:
        """Return a name that tells this occurrence from the earlier ones of the step."""
        self._counts[name] += 1
        numbered = f"{name}#{self._counts[name]}"
        self._counts[numbered] += 0
        return numbered

    @unseen
    def compare(self, key: Key, tensor: Any, own: Sketch | None = None) -> float | None:
        """Compare a tensor, and return the follower's error."""
        own, name = own or sketch(tensor), key.text
        if self.writer:
            self.writer.put(name, own[1:], own.sums)
            return None
        assert self.reader
        if (data := self.reader.data(name)) is None:
            return None
        theirs = Sketch(self.reader.tensor(name), *data)
        if odd := _odd(theirs, own):
            self.found["odd"].append((name, *odd))
            return None
        error = float((own.sums - theirs.sums).norm()) / (max(own.norm, theirs.norm) or 1.0)
        error = self.found["errors"][name] = error if error > _OWN_ROUNDING or own.dtype == "float64" else 0.0
        self.found["roundings"][name] = rounding_of(tensor)
        if key.phase == "forward" and own.positives != theirs.positives:
            self.found["crossed_zero"] = True
        return error

    @unseen
    def share(self, name: str, tensor: Any, is_computed_with: bool = True) -> Any:
        """Give the follower the leader's values of a tensor, and return those as the follower read them."""
        if self.writer:
            if self.writer.size_bytes < _MOST_BYTES:
                self.writer.put(f"={name}", True, tensor)
            return None
        assert self.reader
        theirs = self.reader.tensor(f"={name}")
        if theirs is None or theirs.shape != tensor.shape or theirs.dtype != tensor.dtype:
            return None
        if self._rounding is not None:
            theirs = disturbed(theirs.to(tensor.device, copy=True), self._rounding if is_computed_with else 0.0)
        with contextlib.suppress(RuntimeError), _writing_to(tensor):  # an expanded tensor cannot be written
            tensor.data.copy_(theirs)
        return theirs

    @unseen
    def tell(self, name: str, data: Any, tensor: Any = None) -> tuple[Any, Any]:
        """Return the leader's plain data and tensor under a name."""
        if self.writer:
            self.writer.put(name, data, tensor if self.writer.size_bytes < _MOST_BYTES else None)
            return data, tensor
        assert self.reader
        return self.reader.data(name), self.reader.tensor(name)

    def close(self) -> StepCompared:
        if self.writer:
            self.writer.close()
        return self.found


def rounding_of(tensor: Any) -> float:
    """Return the relative size of one rounding error; 0 for whole numbers."""
    is_inexact = tensor.is_floating_point() or tensor.is_complex()
    return float(sys.modules["torch"].finfo(tensor.dtype).eps) if is_inexact else 0.0


def _odd(theirs: Sketch, own: Sketch) -> tuple[str, str] | None:
    for word, before, after in (("shape", theirs.shape, own.shape), ("dtype", theirs.dtype, own.dtype)):
        if before != after:
            return "shape", f"its {word} is {after}, not {before}"
    for word, old, new in (("NaN", theirs.nans, own.nans), ("infinite", theirs.infinities, own.infinities)):
        if bool(old) != bool(new):
            return "nan", f"{new} values are {word}, not {old}"
    return None


@contextlib.contextmanager
def _writing_to(tensor: Any) -> Iterator[None]:
    with sys.modules["torch"].inference_mode(tensor.is_inference()):
        yield

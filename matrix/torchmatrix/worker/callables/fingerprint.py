"""A bounded summary of a value, enough to compare it with another column's."""

from __future__ import annotations

import collections
import ctypes
import dataclasses
import enum
import hashlib
import math
import statistics
import sys
from typing import Any, Iterator, Mapping, NamedTuple

from torchmatrix.portable.messages import Summary
from torchmatrix.portable.names import OPAQUE

MAX_LEAVES = 32  # values summarized one by one; the rest are folded into one more
SAMPLES = 64
_BRIEF = 2  # samples of each further leaf
_MOST_FOLDED = 4000
_MAX_DEPTH = 12
_MAX_OBJECT_DEPTH = 4  # objects may refer to each other without end


class _Opaque(NamedTuple):
    kind: str


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the tensors and plain values inside nested containers and objects."""
    import torch

    if isinstance(value, (torch.Tensor, bool, int, float, complex, str, bytes)):
        yield path, value
    elif value is None or isinstance(value, (torch.dtype, torch.device, enum.Enum, range)):
        yield from [] if value is None else [(path, str(value))]
    elif depth > _MAX_DEPTH:
        yield path, _Opaque("nested too deeply")
    elif "numpy" in sys.modules and isinstance(value, (sys.modules["numpy"].ndarray, sys.modules["numpy"].generic)):
        if value.dtype.kind in "biufc":
            yield path, torch.tensor(sys.modules["numpy"].array(value, order="C").tolist(), dtype=_like(value.dtype))
        else:
            yield from leaves(value.tolist(), path, depth + 1)
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaves(value[key], f"{path}[{key!r}]", depth + 1)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name), f"{path}.{field.name}", depth + 1)
    elif isinstance(value, (set, frozenset)):
        yield from leaves(sorted(value, key=repr), path, depth + 1)
    elif isinstance(value, (list, tuple, collections.deque)):
        if len(value) > MAX_LEAVES and all(type(item) is float for item in value):
            yield path, torch.tensor(value, dtype=torch.float64)
            return
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, torch.nn.Module):
        yield from leaves(value.state_dict(), path, depth + 1)
    else:
        # Private attributes are the object's own business, and change between releases.
        names = [name for name in (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())) if name[0] != "_"]
        if not names or callable(value) or depth > _MAX_OBJECT_DEPTH:
            yield path, _Opaque(f"of type {type(value).__name__}")
            return
        for name in sorted(names):
            yield from leaves(getattr(value, name, None), f"{path}.{name}", depth + 1)


def _like(numpy_dtype: Any) -> Any:
    import torch

    return getattr(torch, numpy_dtype.name) if numpy_dtype.kind in "fc" else torch.int64


class Fingerprint:
    """Summarizes the first leaves one by one, and all further ones of each dtype as if they were one tensor."""

    def __init__(self, samples: int = SAMPLES) -> None:
        self._samples = samples
        self._leaves: list[Summary] = []
        self._rest: dict[str, list[Summary]] = {}  # by dtype

    def add(self, value: Any, path: str = "") -> None:
        for inner, leaf in leaves(value, path):
            is_late = len(self._leaves) >= MAX_LEAVES
            summary: Summary = {**_summary(leaf, _BRIEF if is_late else self._samples), "path": inner[:200]}
            (self._rest.setdefault(summary["dtype"], []) if is_late else self._leaves).append(summary)

    def stored(self) -> list[Summary]:
        return [*self._leaves, *(_folded(dtype, rest) for dtype, rest in sorted(self._rest.items()))]


def _folded(dtype: str, summaries: list[Summary]) -> Summary:
    """Keep a few values of each leaf. Where they are too many, neighbours are added up."""
    values = [value for each in summaries for value in (each["scale"], *each.get("values", ()))]
    size = math.ceil(len(values) / _MOST_FOLDED) or 1
    return {
        "path": f"the last {len(summaries)} values of type {dtype}",
        "dtype": dtype,
        "shape": [len(summaries)],
        "digest": digest([each["digest"] for each in summaries]),
        "exact": digest([(each["path"], each["shape"], each.get("exact")) for each in summaries]),
        "scale": size * statistics.median(each["scale"] for each in summaries),
        "nans": sum(each["nans"] for each in summaries),
        "infinities": sum(each["infinities"] for each in summaries),
        "values": [math.fsum(values[start : start + size]) for start in range(0, len(values), size)],
        "text": summaries[0].get("text", "") if dtype == OPAQUE else "",
    }


def digest(leaf: Any) -> str:
    import torch

    if not isinstance(leaf, torch.Tensor):
        return hashlib.sha256(repr(leaf).encode()).hexdigest()[:16]
    tensor = plain(leaf)
    size = tensor.numel() * tensor.element_size()
    data = (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""
    return hashlib.sha256(data).hexdigest()[:16]


def plain(tensor: Any) -> Any:
    import torch

    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.cpu().resolve_conj().resolve_neg().contiguous()
    # A subclass, or a tensor without memory of its own, has no bytes to read in place.
    return tensor if type(tensor) is torch.Tensor and tensor.data_ptr() else torch.tensor(tensor.tolist())


def _summary(leaf: Any, samples: int) -> Summary:
    import torch

    if isinstance(leaf, (float, complex)):
        # A Python number is most often `.item()` of a float32 tensor, and no more precise than that.
        number = torch.tensor(leaf, dtype=torch.complex128 if isinstance(leaf, complex) else torch.float64)
        return {**_summary(number, samples), "dtype": "number"}
    if isinstance(leaf, _Opaque):
        return {"dtype": OPAQUE, "shape": [], "digest": "", "text": leaf.kind, "scale": 0.0, "nans": 0, "infinities": 0}
    if not isinstance(leaf, torch.Tensor):
        exact: Summary = {"dtype": type(leaf).__name__, "shape": [], "digest": digest(leaf), "text": repr(leaf)[:60]}
        return {**exact, "scale": 0.0, "nans": 0, "infinities": 0}
    tensor = plain(leaf)
    flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1).double()
    nans, infinities = int(flat.isnan().sum()), int(flat.isinf().sum())
    # Where they are, and an infinity's sign, must be equal however loose the tolerance is.
    odd = digest(flat.nan_to_num(1.0, 2.0, 3.0).masked_fill(flat.isfinite(), 0.0)) if nans + infinities else ""
    flat = flat.nan_to_num(0.0, 0.0, 0.0).clamp(-1e290, 1e290)
    summary: Summary = {
        "dtype": str(leaf.dtype).replace("torch.", ""),
        "shape": list(tensor.shape),
        "digest": digest(tensor),
        "nans": nans,
        "infinities": infinities,
        "exact": odd,
        "scale": float(flat.abs().mean()) if len(flat) else 0.0,
    }
    if len(flat):
        stride = math.ceil(len(flat) / samples) | (len(flat) > samples)  # odd, so as not to stay in one column
        blocks = flat.chunk(max(1, samples // 2))
        ends = [float(end) for block in blocks for end in (block.min(), block.max())]
        summary["values"] = flat[::stride].tolist() + [float(block.mean()) for block in blocks] + ends
    return summary

"""A bounded summary of a value, enough to compare it with another column's."""

from __future__ import annotations

import ctypes
import dataclasses
import hashlib
import math
import sys
from typing import Any, Iterator, Mapping

from torchmatrix.messages import Summary

MAX_LEAVES = 32  # values summarized one by one; the rest are folded into one more
SAMPLES = 64
BLOCKS = 32
_MAX_DEPTH = 12


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the tensors and plain values inside nested containers. Other objects are passed over."""
    import torch

    if isinstance(value, (torch.Tensor, bool, int, float, complex, str, bytes)):
        yield path, value
    elif depth > _MAX_DEPTH:
        return
    elif "numpy" in sys.modules and isinstance(value, (sys.modules["numpy"].ndarray, sys.modules["numpy"].generic)):
        if value.dtype.kind in "biufc":
            yield path, torch.tensor(sys.modules["numpy"].array(value, order="C").tolist(), dtype=_like(value.dtype))
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaves(value[key], f"{path}[{key!r}]", depth + 1)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name), f"{path}.{field.name}", depth + 1)
    elif isinstance(value, (list, tuple)):
        if len(value) > MAX_LEAVES and all(type(item) is float for item in value):
            yield path, torch.tensor(value, dtype=torch.float64)
            return
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", depth + 1)


def _like(numpy_dtype: Any) -> Any:
    import torch

    return getattr(torch, numpy_dtype.name) if numpy_dtype.kind in "fc" else torch.int64


class Fingerprint:
    def __init__(self) -> None:
        self._leaves: list[Summary] = []
        self._rest: list[tuple[str, float]] = []  # dtype and size of each further leaf
        self._rest_digest = hashlib.sha256()
        self._rest_odd = [0, 0]

    def add(self, value: Any, path: str = "") -> None:
        for inner, leaf in leaves(value, path):
            if len(self._leaves) < MAX_LEAVES:
                self._leaves.append({**_summary(leaf), "path": inner[:200]})
                continue
            summary = _summary(leaf, brief=True)
            self._rest_digest.update(repr((summary["shape"], summary["digest"])).encode())
            self._rest.append((summary["dtype"], summary["scale"]))
            self._rest_odd = [self._rest_odd[0] + summary["nans"], self._rest_odd[1] + summary["infinities"]]

    def stored(self) -> list[Summary]:
        if not self._rest:
            return self._leaves
        import torch

        folded = _summary(torch.tensor([size for _, size in self._rest], dtype=torch.float64))
        folded["path"] = f"the last {len(self._rest)} values"
        folded["dtype"] = " ".join(sorted({dtype for dtype, _ in self._rest}))
        folded["digest"] = self._rest_digest.hexdigest()[:16]
        folded["nans"], folded["infinities"] = self._rest_odd
        return [*self._leaves, folded]


def digest(leaf: Any) -> str:
    import torch

    if not isinstance(leaf, torch.Tensor):
        return hashlib.sha256(repr(leaf).encode()).hexdigest()[:16]
    tensor = _plain(leaf)
    size = tensor.numel() * tensor.element_size()
    data = (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""
    return hashlib.sha256(data).hexdigest()[:16]


def _plain(tensor: Any) -> Any:
    import torch

    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.cpu().resolve_conj().resolve_neg().contiguous()
    # A subclass, or a tensor without memory of its own, has no bytes to read in place.
    return tensor if type(tensor) is torch.Tensor and tensor.data_ptr() else torch.tensor(tensor.tolist())


def _summary(leaf: Any, brief: bool = False) -> Summary:
    import torch

    if isinstance(leaf, (float, complex)):
        # A Python number is most often `.item()` of a float32 tensor, and no more precise than that.
        number = torch.tensor(leaf, dtype=torch.complex128 if isinstance(leaf, complex) else torch.float64)
        return {**_summary(number, brief), "dtype": "number"}
    if not isinstance(leaf, torch.Tensor):
        exact: Summary = {"dtype": type(leaf).__name__, "shape": [], "digest": digest(leaf), "text": repr(leaf)[:60]}
        return {**exact, "scale": 0.0, "nans": 0, "infinities": 0}
    tensor = _plain(leaf)
    flat = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1).double()
    nans, infinities = int(flat.isnan().sum()), int(flat.isinf().sum())
    flat = flat.nan_to_num(0.0, 0.0, 0.0).clamp(-1e290, 1e290)
    summary: Summary = {
        "dtype": str(leaf.dtype).replace("torch.", ""),
        "shape": list(tensor.shape),
        "digest": digest(tensor),
        "nans": nans,
        "infinities": infinities,
        "scale": float(flat.abs().mean()) if len(flat) else 0.0,
    }
    if len(flat) and not brief:
        stride = math.ceil(len(flat) / SAMPLES) | (len(flat) > SAMPLES)  # odd, so as not to stay in one column
        blocks = flat.chunk(BLOCKS)
        ends = [float(end) for block in blocks for end in (block.min(), block.max())]
        summary["values"] = flat[::stride].tolist() + [float(block.mean()) for block in blocks] + ends
    return summary

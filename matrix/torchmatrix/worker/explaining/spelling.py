"""Spells a call of torch's public API as code that makes it again, on made-up inputs with what its speed depends on."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import sys
from typing import Any

_NAMESPACES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.Tensor")
_MOST_COUNTED = 4_000_000  # elements whose distinct values are counted
_LONGEST_LIST = 16  # that is spelled out; a longer one is data, and is made up too
_FEW = 4  # floats are drawn from few values only where they repeat this often


class Unspellable(Exception):
    """The call has an argument that cannot be made up."""


@functools.lru_cache(maxsize=None)
def public_names() -> dict[int, str]:
    """Return the name of each public function, by its id."""
    names: dict[int, str] = {}
    torch: Any = sys.modules["torch"]
    for path in _NAMESPACES:
        space = functools.reduce(getattr, path.split(".")[1:], torch)
        for name in dir(space) if path == "torch.Tensor" else list(getattr(space, "__dict__", ())):
            is_public = not name.startswith("_") or (path == "torch.Tensor" and name.endswith("__"))
            if is_public and callable(value := getattr(space, name, None)):
                names.setdefault(id(value), f"{path}.{name}")
    return names


def outline(value: Any) -> str:
    """Return what tells one call's arguments from another's, without their values."""
    if isinstance(value, sys.modules["torch"].Tensor):
        return f"{str(value.dtype)[6:]}{list(value.shape)}" + ("" if value.is_contiguous() else " strided")
    if isinstance(value, (list, tuple)) and len(value) > _LONGEST_LIST:
        return f"{len(value)} x {outline(value[0])}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(outline, value))}]"
    return repr(value) if value is None or type(value) in (bool, int) else type(value).__name__


def without_defaults(function: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Leave out what torch's own wrappers pass on, since another release may not know those names."""
    defaults = _defaults(function, 2)
    plain = (type(None), bool, int, float, str)
    return {
        n: v
        for n, v in options.items()
        if not (type(v) in plain and type(defaults.get(n, ())) is type(v) and defaults[n] == v)
    }


@functools.lru_cache(maxsize=None)
def _defaults(function: Any, depth: int) -> dict[str, Any]:
    """Return a function's defaults, and those of the functions that it chooses between, as `torch.unique` does."""
    found: dict[str, Any] = {}
    for cell in (getattr(function, "__closure__", None) or ()) if depth else ():
        found.update(_defaults(cell.cell_contents, depth - 1) if inspect.isfunction(cell.cell_contents) else {})
    with contextlib.suppress(TypeError, ValueError):
        found.update({name: each.default for name, each in inspect.signature(function).parameters.items()})
    return found


class Spelling:
    """One call. `lines` make its inputs, `text` is the call, and `inputs` describes them."""

    def __init__(self, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._torch = sys.modules["torch"]
        self.lines: list[str] = []
        self.inputs: list[str] = []
        self.leaves: list[str] = []  # the inputs that need gradients
        self._names: dict[int, str] = {}
        self._is_in_place = name.endswith("_") and (not name.endswith("__") or ".__i" in name or "setitem" in name)
        self._is_in_place = self._is_in_place or options.get("inplace") is True
        words = [*map(self._spelled, arguments), *(f"{key}={self._spelled(value)}" for key, value in options.items())]
        if name.startswith("torch.Tensor."):
            name = f"{words.pop(0)}.{name.rpartition('.')[2]}"
        self.text = f"{name}({', '.join(words)})"

    def _spelled(self, value: Any) -> str:
        torch = self._torch
        if isinstance(value, torch.Tensor):
            if id(value) not in self._names:
                self._names[id(value)] = self._named(self._tensor(value))
                if value.requires_grad and not self._is_in_place:
                    self.lines[-1] += ".requires_grad_()"
                    self.leaves.append(self._names[id(value)])
            return self._names[id(value)]
        if isinstance(value, (list, tuple)):
            return self._sequence(value)
        if isinstance(value, slice):
            return f"slice({', '.join(map(self._spelled, (value.start, value.stop, value.step)))})"
        if isinstance(value, torch.device):
            return '"cpu"' if value.type == "cpu" else "device"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or value is ... or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return str(value)
        if type(value).__name__ == "ndarray" and value.dtype.kind in "biuf":
            return self._named(f"{self._tensor(torch.from_numpy(value.copy()))}.numpy()")
        raise Unspellable

    def _sequence(self, value: Any) -> str:
        innermost, count = value, 1
        while isinstance(innermost, (list, tuple)) and innermost:
            innermost, count = innermost[0], count * len(innermost)
        if count > _LONGEST_LIST and type(innermost) in (bool, int, float):
            made = self._tensor(self._torch.tensor(value))
            self.inputs[-1] = f"a list of {type(innermost).__name__}{self.inputs[-1][self.inputs[-1].index('[') :]}"
            return self._named(f"{made}.tolist()")
        if len(value) > _LONGEST_LIST and isinstance(innermost, self._torch.Tensor) and value[0] is innermost:
            return self._named(f"[{self._tensor(innermost)} for _ in range({len(value)})]")
        words = ", ".join(map(self._spelled, value))
        return f"[{words}]" if isinstance(value, list) else f"({words}{',' * (len(value) == 1)})"

    def _named(self, code: str) -> str:
        self.lines.append(f"x{len(self.lines)} = {code}")
        return f"x{len(self.lines) - 1}"

    def _tensor(self, tensor: Any) -> str:
        if tensor.layout != self._torch.strided or tensor.is_quantized or tensor.is_meta or tensor.is_nested:
            raise Unspellable
        shape, strides = tuple(tensor.shape), tuple(tensor.stride())
        stored = shape if tensor.is_contiguous() else (1 + sum((n - 1) * s for n, s in zip(shape, strides)),)
        code, dtype, remark = self._values(tensor.detach(), stored)
        moves = [
            *(["device"] if tensor.device.type != "cpu" and "device=" not in code else []),
            *([str(tensor.dtype)] * (dtype != tensor.dtype)),
        ]
        code += f".to({', '.join(moves)})" if moves else ""
        self.inputs.append(outline(tensor) + remark)
        return code if tensor.is_contiguous() else f"{code}.as_strided({shape}, {strides})"

    def _values(self, tensor: Any, shape: tuple[int, ...]) -> tuple[str, Any, str]:
        """Return code for like values, the dtype that it gives, and a remark on them."""
        torch, count, where = self._torch, tensor.numel(), "" if tensor.device.type == "cpu" else ", device=device"
        if tensor.dtype == torch.bool:
            share = float(tensor.sum()) / max(1, count)
            return f"(torch.rand({shape}) < {share:.3g})", torch.bool, f", {share:.0%} true"
        is_whole = not (tensor.is_floating_point() or tensor.is_complex())
        if not count or tensor.is_complex():
            return f"torch.randn({shape})", torch.float32, ""
        sample = tensor.flatten()[:_MOST_COUNTED] if is_whole or count <= _MOST_COUNTED else None
        distinct = (
            len(sample.cpu().to(torch.int64 if is_whole else torch.float64).unique()) if sample is not None else count
        )
        if not is_whole and not 1 < distinct <= min(count / _FEW, 256 if tensor.element_size() > 2 else 16):
            kind = "rand" if float(tensor.min()) >= 0 else "randn"
            return f"torch.{kind}({shape}{where})", torch.float32, ""
        low, high = (int(tensor.min()), int(tensor.max())) if is_whole else (0, distinct - 1)
        step = (high - low) // max(1, distinct - 1)
        code = f"torch.randperm({math.prod(shape)}) % {distinct}" + f" * {step}" * (step > 1) + f" + {low}" * (low != 0)
        is_sorted = tensor.dim() == 1 and distinct > 1 and bool((tensor[1:] >= tensor[:-1]).all())
        ending = ".sort().values" if is_sorted else f".view({shape})" if len(shape) != 1 else ""
        return f"({code}){ending}", torch.int64, f" with {distinct} distinct values"

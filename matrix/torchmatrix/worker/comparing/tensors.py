"""Reads any kind of tensor, and makes copies with other values."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable, Iterator

from torchmatrix.worker.process import dynamo

_TRACED = ("FakeTensor", "FunctionalTensor", "Proxy")
_DENSE_ELEMENTS = 1 << 26  # a larger sparse tensor is compared by its values alone
_SPREAD = 4  # a copy keeps the strides of a slice whose storage is at most so many times its size


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Keep our operators on plain tensors out of modes and subclasses, where each would cost several times as much."""
    torch: Any = sys.modules["torch"]
    guard = torch._C._DisableTorchDispatch()  # before 2.1 it acts while it lives
    try:
        with guard if hasattr(guard, "__enter__") else contextlib.nullcontext(), torch._C.DisableTorchFunction():
            yield
    finally:
        del guard


def is_traced(value: Any) -> bool:
    """Return whether a value stands for a tensor while torch.export or FX traces the model."""
    return any(each.__name__ in _TRACED for each in type(value).__mro__)


def dense(tensor: Any) -> Any:
    """Return a tensor's values as a plain dense tensor without a gradient, or None if it has none to read.

    That is its own memory where it can be: a DTensor gives its local shard.
    """
    torch: Any = sys.modules["torch"]
    if not isinstance(tensor, torch.Tensor) or is_traced(tensor):
        return None
    if inner := _inner(tensor):
        parts = [dense(each) for each in inner]
        if len(parts) == 1 or any(each is None for each in parts):
            return parts[0] if len(parts) == 1 else None
        return torch.cat([each.float().reshape(-1).to(parts[0].device) for each in parts])
    try:
        with torch._C.DisableTorchFunction():
            if tensor.is_meta or tensor.is_nested:
                return None
            plain = tensor.detach()
            if plain.is_sparse and plain.numel() > _DENSE_ELEMENTS:
                return plain.coalesce().values()
            plain = plain.dequantize() if plain.is_quantized else plain
            plain = plain if plain.layout == torch.strided else plain.to_dense()
            return plain if plain.data_ptr() or not plain.numel() else None
    except RuntimeError:  # inside torch.func
        return None


def is_own_memory(tensor: Any) -> bool:
    """Return whether what `dense` gives is the tensor itself, so that a write to it changes the tensor."""
    if inner := _inner(tensor):
        return len(inner) == 1 and is_own_memory(inner[0])
    is_strided = tensor.layout == sys.modules["torch"].strided and not tensor.is_quantized
    return bool(is_strided and dense(tensor) is not None)


def is_wrapper(tensor: Any) -> bool:
    return bool(_inner(tensor))


def _inner(tensor: Any) -> list[Any]:
    """Return the tensors that a subclass wraps."""
    torch: Any = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return []
    if hasattr(tensor, "trigger_wait"):  # the result of a collective that may still be running
        return [tensor.trigger_wait()]
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else vars(tensor)
    return [each for each in (getattr(tensor, name) for name in names) if isinstance(each, torch.Tensor)]


def copy_with(tensor: Any, values: Any) -> Any:
    """Return a tensor of the same class and strides with other values, whose gradient flows to the first."""
    torch: Any = sys.modules["torch"]
    # A tensor that is made under inference_mode does not count the writes to it.
    with torch.inference_mode(False) if tensor.is_inference() else contextlib.nullcontext():
        if type(tensor) is torch.Tensor and _is_slice(tensor):
            copy = tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
        else:
            copy = tensor.clone()
    write(dense(copy), values)
    return _with_attributes(copy, tensor)


def with_own_gradient(tensor: Any, values: Any, on_gradient: Callable[[Any], Any]) -> Any:
    """Return a tensor whose gradient passes through a function on its way to the first.

    It has other values, or for None the same memory. Unlike a view's hook, the function survives a write in place.
    """
    return _with_attributes(_passing().apply(tensor, (values, on_gradient)), tensor)


@functools.lru_cache(maxsize=None)
def _passing() -> Any:
    def forward(context: Any, tensor: Any, more: Any) -> Any:
        values, context.on_gradient = more  # not a patch
        context.set_materialize_grads(False)
        return tensor.data if values is None else copy_with(tensor, values)

    @dynamo.never_compiled
    def backward(context: Any, gradient: Any) -> Any:
        return context.on_gradient(gradient), None

    methods: dict[str, Any] = {
        "forward": forward,
        "backward": backward,
        "jvp": lambda context, tangent, _: tangent.clone(),
    }
    base = sys.modules["torch"].autograd.Function
    return type(base)("Compared", (base,), {name: staticmethod(each) for name, each in methods.items()})


def write(plain: Any, values: Any) -> None:
    """Set what `dense` has given, unseen by autograd."""
    with unseen(), sys.modules["torch"].inference_mode(plain.is_inference()):
        plain.data.copy_(values)


def _with_attributes(new: Any, old: Any) -> Any:
    if not _inner(old):
        vars(new).update(vars(old))
    return new


def _is_slice(tensor: Any) -> bool:
    """Return whether a tensor has gaps, and no element twice. `clone` would make it contiguous."""
    span = 1
    for stride, size in sorted(each for each in zip(tensor.stride(), tensor.shape) if each[1] > 1):
        if stride < span:
            return False
        span += stride * (size - 1)
    return bool(tensor.numel() < span <= _SPREAD * tensor.numel())

"""Finds and replaces the tensors in what a program passes around."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import types
from typing import Any, Iterator, Mapping, MutableMapping

from torchmatrix.worker.comparing.tensors import dense, is_traced

_DEPTH, _MOST_ITEMS = 4, 256  # of the containers that are searched


def by_tensor(value: Any) -> list[tuple[Any, str]]:
    """Return each tensor once, with all its names. Attention takes a faster path if it is given one tensor thrice."""
    found: dict[int, tuple[Any, list[str]]] = {}
    for path, tensor in found_in(value):
        found.setdefault(id(tensor), (tensor, []))[1].append(path)
    return [(tensor, ", ".join(sorted(paths))) for tensor, paths in found.values() if not is_traced(tensor)]


def found_in(value: Any, path: str = "", depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """Yield the tensors in tuples, lists, mappings and dataclasses, each with the keys that lead to it."""
    if isinstance(value, sys.modules["torch"].Tensor) or is_traced(value):
        yield path, value
    for key, each in _items(value) if depth else ():
        yield from found_in(each, f"{path}.{key}" if path else str(key), depth - 1)


def numbers_in(value: Any, path: str = "", depth: int = _DEPTH) -> Iterator[tuple[Any, str]]:
    """Yield a new tensor for each number, array, text or tensor in any object, with the keys that lead to it."""
    torch: Any = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        pieces = value.unbind() if value.is_nested else [value]
        yield from ((plain.clone(), f"{path} {at}") for at, plain in enumerate(map(dense, pieces)) if plain is not None)
        return
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        # Python's floats become float32, since they have most often come from one.
        made = torch.tensor(list(value.encode()) if isinstance(value, str) else value)
        yield made, path
        return
    is_plain = not isinstance(value, (type, types.ModuleType, torch.nn.Module)) and not callable(value)
    for key, each in (_items(value) or list(getattr(value, "__dict__", {}).items())) if depth and is_plain else ():
        yield from numbers_in(each, f"{path}.{key}" if path else str(key), depth - 1)


def replaced(value: Any, new: Mapping[int, Any], undo: list[Any], depth: int = _DEPTH) -> Any:
    """Return a value with other tensors in it, by the ids of the present ones.

    A container that can change is changed, since its callee may rely on that. `restore` takes what `undo` is given.
    """
    if id(value) in new:
        return new[id(value)]
    items = _items(value) if depth and new else []
    others = [replaced(each, new, undo, depth - 1) for _, each in items]
    changes = [(key, old, other) for (key, old), other in zip(items, others) if other is not old]
    if isinstance(value, tuple) and changes:
        whole = [*others, *value[len(others) :]]
        return value._make(whole) if hasattr(value, "_make") else type(value)(whole)
    for key, old, other in changes:
        _set(value, key, other)
        undo.append((value, key, old, other))
    return value


def restore(undo: list[Any]) -> None:
    for container, key, old, other in undo:
        if any(each is other for name, each in _items(container) if name == key):
            _set(container, key, old)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, (tuple, list)):
        return list(zip(range(_MOST_ITEMS), value))
    if isinstance(value, MutableMapping):
        is_in_memory = isinstance(getattr(value, "data", value), dict) or isinstance(value, dict)  # unlike an HDF5 file
        return [each for _, each in zip(range(_MOST_ITEMS), value.items())] if is_in_memory else []
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, sys.modules["torch"].nn.Module)):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return []


def _set(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, (list, MutableMapping)):
        container[key] = value
    else:
        object.__setattr__(container, key, value)

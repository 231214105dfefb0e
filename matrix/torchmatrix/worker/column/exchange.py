"""Passes tensors from one column's process to another's through a mapped file, whatever their releases.

Each tensor is copied once on each side, straight from and to its device, and the file's pages serve every step.
"""

from __future__ import annotations

import functools
import json
import mmap
import os
import sys
from typing import Any

_PIECE_BYTES = 64 << 20  # the file is mapped in pieces of this size, or of a larger tensor's
_ALIGNED = 64


@functools.lru_cache(maxsize=None)
def _piece(folder: str, number: int, size: int) -> Any:
    with open(os.open(os.path.join(folder, f"{number}-{size}"), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        # Where the disk is full this raises, and a write to the mapping would end the process.
        getattr(os, "posix_fallocate", lambda descriptor, _, size: os.ftruncate(descriptor, size))(
            file.fileno(), 0, size
        )
        return mmap.mmap(file.fileno(), size)


def _view(folder: str, where: list[Any]) -> Any:
    torch: Any = sys.modules["torch"]
    number, size, start, dtype, shape = where
    count = torch.Size(shape).numel()
    if not count:
        return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    return torch.frombuffer(_piece(folder, number, size), dtype=getattr(torch, dtype), count=count, offset=start).view(
        shape
    )


class Writer:
    """Writes one batch of entries. Each has plain data, and perhaps a tensor."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._index: dict[str, Any] = {}
        self._next = {False: (0, 0), True: (0, 0)}  # a piece and a place in it, for small tensors and for large ones
        self.size_bytes = 0

    def put(self, key: str, data: Any = None, tensor: Any = None) -> None:
        where = None
        if tensor is not None:
            where = [
                *self._room(tensor.numel() * tensor.element_size()),
                str(tensor.dtype)[len("torch.") :],
                list(tensor.shape),
            ]
            _view(self._folder, where).copy_(tensor.detach())
        self._index[key] = [data, where]

    def close(self) -> None:
        with open(os.path.join(self._folder, "index"), "w") as index:
            index.write(json.dumps(self._index))

    def _room(self, size: int) -> tuple[int, int, int]:
        """Return a piece's number and size, and the place in it."""
        self.size_bytes, is_large = self.size_bytes + size, size > _PIECE_BYTES
        number, start = self._next[is_large]
        number, start = (number + 1, 0) if start + size > _PIECE_BYTES else (number, start)
        self._next[is_large] = number, start + size + -size % _ALIGNED
        return number, _PIECE_BYTES * max(1, -(-size // _PIECE_BYTES)), start


class Reader:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, "index")) as index:
            self._index: dict[str, Any] = json.load(index)

    def keys(self) -> list[str]:
        return list(self._index)

    def data(self, key: str) -> Any:
        return self._index[key][0] if key in self._index else None

    def tensor(self, key: str) -> Any:
        """Return an entry's tensor, if it has one of a type that this release knows. It lies in the file itself."""
        where = self._index[key][1] if key in self._index else None
        return _view(self._folder, where) if where and hasattr(sys.modules["torch"], where[3]) else None

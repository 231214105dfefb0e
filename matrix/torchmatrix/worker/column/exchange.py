"""Passes tensors from one column's process to another's through a mapped file, whatever their releases.

Each tensor is copied once on each side, straight from and to its device, and the file's pages serve every step.
"""

from __future__ import annotations

import functools
import mmap
import os
import pickle
import sys
from typing import Any, NamedTuple

_GROWTH_BYTES = 16 << 20
_ALIGNED = 64
_PROTOCOL = 4  # which every column's Python reads


class Stored(NamedTuple):
    start: int
    size: int
    dtype: str
    shape: tuple[int, ...]


@functools.lru_cache(maxsize=1)
def _mapping(path: str, size: int) -> mmap.mmap:
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), size)


def _view(path: str, file_bytes: int, stored: Stored) -> Any:
    torch: Any = sys.modules["torch"]
    dtype, count = getattr(torch, stored.dtype), torch.Size(stored.shape).numel()
    if not count:
        return torch.empty(stored.shape, dtype=dtype, device="cpu")
    return torch.frombuffer(_mapping(path, file_bytes), dtype=dtype, count=count, offset=stored.start).view(
        stored.shape
    )


class Writer:
    """Writes one batch of entries. Each has plain data, and perhaps a tensor."""

    def __init__(self, folder: str, file: str = "tensors", batch: object = 0) -> None:
        self._path, self._folder, self._batch = os.path.join(folder, file), folder, batch
        self._index: dict[str, Any] = {}
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        self._file_bytes, self._reserved_bytes = os.fstat(self._descriptor).st_size, 0
        self.size_bytes = 0

    def put(self, key: str, data: Any = None, tensor: Any = None) -> None:
        """`tensor` may also be what `store` has returned."""
        self._index[key] = data, tensor if tensor is None or isinstance(tensor, Stored) else self.store(tensor)

    def store(self, tensor: Any) -> Stored:
        size = tensor.numel() * tensor.element_size()
        stored = Stored(self.size_bytes, size, str(tensor.dtype)[len("torch.") :], tuple(tensor.shape))
        self.size_bytes += size + -size % _ALIGNED
        self._reserve()
        _view(self._path, self._file_bytes, stored).copy_(tensor.detach())
        return stored

    def close(self) -> None:
        os.close(self._descriptor)
        self.publish(self._batch)

    @property
    def count(self) -> int:
        return len(self._index)

    def publish(self, batch: object, prefix: str = "", keeps: bool = False) -> None:
        """Let readers have the entries whose keys begin so, as a batch. It `keeps` them for a later one."""
        take = self._index.get if keeps else self._index.pop
        entries = {key: take(key) for key in list(self._index) if key.startswith(prefix)}
        path = _index_path(self._folder, batch)
        with open(f"{path}.part", "wb") as index:
            pickle.dump((self._file_bytes, entries), index, _PROTOCOL)
        os.rename(f"{path}.part", path)

    def _reserve(self) -> None:
        """Where the disk is full this raises, and a write to the mapping would end the process."""
        if self.size_bytes <= self._reserved_bytes:
            return
        wanted = self.size_bytes + _GROWTH_BYTES
        if wanted > self._file_bytes:
            self._file_bytes = 4 * wanted  # sparse. A larger file needs a new mapping, whose pages all fault again
            os.ftruncate(self._descriptor, self._file_bytes)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._descriptor, self._reserved_bytes, wanted - self._reserved_bytes)
        self._reserved_bytes = wanted


class Reader:
    def __init__(self, folder: str, file: str = "tensors", batch: object = 0) -> None:
        self._path = os.path.join(folder, file)
        with open(_index_path(folder, batch), "rb") as index:
            self._file_bytes, self._index = pickle.load(index)

    def has(self, key: str) -> bool:
        return key in self._index

    def data(self, key: str) -> Any:
        return self._index[key][0] if key in self._index else None

    def tensor(self, key: str) -> Any:
        """Return an entry's tensor, if it has one of a type that this release knows. It lies in the file itself."""
        stored = self._index[key][1] if key in self._index else None
        if stored is None or not hasattr(sys.modules["torch"], stored.dtype):
            return None
        return _view(self._path, self._file_bytes, stored)


def is_written(folder: str, batch: object) -> bool:
    return os.path.exists(_index_path(folder, batch))


def _index_path(folder: str, batch: object) -> str:
    return os.path.join(folder, f"index-{batch}")

"""Passes tensors from one column's process to another's through a file, whatever their releases."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from typing import Any


class Writer:
    """Writes one batch of entries. Each has plain data, and perhaps a tensor."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._index: dict[str, Any] = {}
        # Written over and not emptied, which spares the kernel finding pages again.
        self._file = open(os.open(os.path.join(folder, "tensors"), os.O_WRONLY | os.O_CREAT, 0o600), "wb")  # noqa: SIM115

    @property
    def size_bytes(self) -> int:
        return self._file.tell()

    def put(self, key: str, data: Any = None, tensor: Any = None) -> None:
        where = None
        if tensor is not None:
            plain = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
            size = plain.numel() * plain.element_size()
            where = [self._file.tell(), size, str(plain.dtype)[len("torch.") :], list(plain.shape)]
            self._file.write((ctypes.c_char * size).from_address(plain.data_ptr()) if size else b"")
        self._index[key] = [data, where]

    def close(self) -> None:
        self._file.close()
        with open(os.path.join(self._folder, "index"), "w") as index:
            json.dump(self._index, index)


class Reader:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "index")) as index:
            self._index: dict[str, Any] = json.load(index)
        self._file = open(os.path.join(folder, "tensors"), "rb", buffering=0)  # noqa: SIM115

    def keys(self) -> list[str]:
        return list(self._index)

    def data(self, key: str) -> Any:
        return self._index[key][0] if key in self._index else None

    def tensor(self, key: str) -> Any:
        """Return an entry's tensor on the CPU, if it has one of a type that this release knows."""
        torch: Any = sys.modules["torch"]
        where = self._index[key][1] if key in self._index else None
        if where is None or not hasattr(torch, where[2]):
            return None
        start, size, dtype, shape = where
        tensor, done = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu"), 0
        self._file.seek(start)
        while done < size:
            done += self._file.readinto((ctypes.c_char * (size - done)).from_address(tensor.data_ptr() + done)) or size
        return tensor

    def close(self) -> None:
        self._file.close()

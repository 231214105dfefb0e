"""Reads a file that the program has just written, by its format's own library, into parts that can be compared."""

from __future__ import annotations

import enum
import gzip
import hashlib
import io
import json
import os
import pickle
import re
import struct
import sys
import zipfile
from typing import IO, Any, Callable, Iterator

from torchmatrix.portable.written import Contents
from torchmatrix.worker.comparing.sketch import sketch
from torchmatrix.worker.comparing.tensors import dense, unseen

_MOST_CHARACTERS, _MOST_PARTS, _DEEPEST = 8 << 20, 50_000, 40
_HEAD_BYTES = 4096
_LEGACY_TORCH = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"
_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0")
_GENERATOR = re.compile(r"(?<![a-z])rng|random_?state", re.I)  # its state is no result, and has the release's layout
_PLAIN = (bool, int, float, complex, str)


def read(path: str, mask: Callable[[str], str], beat: Callable[[], None]) -> Contents:
    """Return a file's parts. One that its library cannot read is left with its digest."""
    with open(path, "rb") as file:
        digest = hashlib.sha256()
        for block in iter(lambda: file.read(1 << 24), b""):
            digest.update(block)
            beat()
        parts = _Parts(mask, beat)
        try:
            parts.add("", None if _GENERATOR.search(os.path.basename(path)) else _loaded(file, path))
        except Exception:  # any library, and any class of the program's
            parts = _Parts(mask, beat)
            parts.found["is_partial"] = True
    return {**parts.found, "digest": digest.hexdigest()}


class _Text(str):
    """A whole file of lines, in which a line has no name."""


class _Events(dict):  # type: ignore[type-arg]
    """A log whose latest entries may not have been written yet."""


def _loaded(file: IO[bytes], path: str) -> Any:
    file.seek(0)
    head, modules = file.read(_HEAD_BYTES), sys.modules
    file.seek(0)
    if head.startswith(b"PK\3\4"):
        return _of_archive(file, path)
    if head.startswith(b"\x1f\x8b"):
        return _loaded(gzip.GzipFile(fileobj=file), "")  # type: ignore[arg-type]
    if head.startswith(b"\x93NUMPY"):
        return modules["numpy"].load(file, allow_pickle=True)
    if head.startswith(_LEGACY_TORCH):
        return modules["torch"].load(file, map_location="cpu", weights_only=False)
    if head[:1] == b"\x80" and head[1:2] in b"\2\3\4\5":
        return modules["joblib"].load(file) if b"joblib" in head else pickle.load(file)
    if head[8:10] == b'{"' and head[4:8] == bytes(4):
        with modules["safetensors"].safe_open(path, "pt") as tensors:
            return {name: tensors.get_tensor(name) for name in tensors.keys()}  # noqa: SIM118
    if b"brain.Event" in head[:64]:
        return _Events(_events(file))
    if head.startswith(_IMAGES) and "PIL.Image" in modules and "numpy" in modules:
        return modules["numpy"].asarray(modules["PIL.Image"].open(file), "float16")
    if head.lstrip().startswith(b"{") and re.search(b'"(traceEvents|deviceProperties)"', head):
        return None  # a profiler's trace
    if b"\0" in head:
        return head
    text = file.read(_MOST_CHARACTERS).decode("utf-8-sig")
    if file.read(1):
        return [_Text(text.rpartition("\n")[0]), b"the rest"]
    try:
        return {"": json.loads(text)} if text.lstrip()[:1] in ("{", "[") else _Text(text)
    except ValueError:
        return _Text(text)


def _of_archive(file: IO[bytes], path: str) -> Any:
    archive, torch = zipfile.ZipFile(file), sys.modules.get("torch")
    names = {name.rpartition("/")[2] for name in archive.namelist()}
    file.seek(0)
    if torch and names & {"serialized_exported_program.json", "archive_format"}:
        return torch.export.load(file).state_dict
    if torch and "constants.pkl" in names:
        return torch.jit.load(file, map_location="cpu").state_dict()
    if torch and "data.pkl" in names:
        maps = {"mmap": True} if path and "mmap" in (torch.serialization.load.__doc__ or "") else {}
        return torch.load(path if maps else file, map_location="cpu", weights_only=False, **maps)
    return {name: _loaded(io.BytesIO(archive.read(name)), "") for name in archive.namelist()}


def _events(file: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Yield the scalars and the histograms' sums of a TensorBoard log. Each record has a length and two checksums."""
    known = sys.modules.get("tensorboard.compat.proto.event_pb2") or sys.modules["tensorboardX.proto.event_pb2"]
    while len(head := file.read(12)) == 12:
        size = struct.unpack("<Q", head[:8])[0]
        if len(record := file.read(size + 4)) == size + 4:
            event = known.Event.FromString(record[:size])
            for each in event.summary.value:
                numbers = [each.simple_value, *each.tensor.float_val, *each.tensor.double_val, each.histo.sum_squares]
                yield f"{each.tag}.{event.step}", sum(numbers)


class _Parts:
    def __init__(self, mask: Callable[[str], str], beat: Callable[[], None]) -> None:
        self._mask, self._beat, self._room = mask, beat, _MOST_CHARACTERS
        self._inside: list[int] = []
        self.found = Contents(texts=[], tensors={})

    def add(self, name: str, value: Any) -> None:
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if value is None or id(value) in self._inside or _GENERATOR.search(name):
            return
        if len(self._inside) > _DEEPEST or len(self.found["texts"]) + len(self.found["tensors"]) > _MOST_PARTS:
            self.found["is_partial"] = True
        elif isinstance(value, _Text):
            for line in filter(str.strip, self._mask(value).splitlines()):
                self._add_text("", line)
        elif isinstance(value, (bytes, bytearray)):
            self.found["is_partial"] = True
        elif isinstance(value, _PLAIN):
            self._add_text(name or "value", self._mask(str(value)))
        elif hasattr(torch, "autograd") and isinstance(value, torch.Tensor):  # type: ignore[union-attr]
            self._add_tensor(name, dense(value))
        elif numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
            self._add_array(name, value)
        elif isinstance(value, (list, tuple)) and all(type(each) in (int, float) for each in value):
            self._add_text(name or "value", str(list(value)))
        else:
            self._inside.append(id(value))
            self.found["is_log"] = self.found.get("is_log", False) or isinstance(value, _Events)
            for key, each in _members(value, name):
                self.add(".".join(filter(None, [name, str(key)])), each)
            self._inside.pop()

    def _add_text(self, name: str, text: str) -> None:
        self._room -= len(text) + 1
        if self._room < 0:
            self.found["is_partial"] = True
        elif text:
            self.found["texts"].append((name, text.encode(errors="replace").decode()))

    def _add_tensor(self, name: str, plain: Any, dtype: str = "") -> None:
        self._beat()
        if plain is None:
            self.found["is_partial"] = True
        elif plain.dtype == (state := sys.modules["torch"].get_rng_state()).dtype and plain.shape == state.shape:
            return
        elif not plain.dim():
            self.add(name, plain.item())
        else:
            with unseen():
                found = sketch(plain)
            self.found["tensors"][name] = found._replace(dtype=dtype or found.dtype)

    def _add_array(self, name: str, array: Any) -> None:
        """Pass by the bytes, since an old torch cannot take the arrays of a new numpy."""
        torch: Any = sys.modules.get("torch")
        if array.dtype.kind not in "biuf" or not array.size or not array.ndim or not hasattr(torch, "autograd"):
            return self.add(name, array.tolist())
        values = array.astype("float32" if array.itemsize < 4 or array.dtype == "float32" else "float64", order="C")
        plain = torch.frombuffer(values.data.cast("B"), dtype=getattr(torch, values.dtype.name))
        return self._add_tensor(name, plain.view(array.shape), array.dtype.name)


def _members(value: Any, name: str) -> list[tuple[Any, Any]]:
    """Return what a value holds. The switches of a library's objects are left out, as it sets them by the release."""
    torch: Any = sys.modules.get("torch")
    if isinstance(value, dict):
        is_group = "params" in value and "param_groups" in name
        return [each for each in value.items() if not (is_group and isinstance(each[1], bool))]
    if isinstance(value, (list, tuple)) or type(value).__name__ == "deque":
        return list(enumerate(value))
    if isinstance(value, (set, frozenset)):
        return list(enumerate(sorted(value, key=str)))
    if hasattr(torch, "autograd") and isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
        return list(value.state_dict().items())
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        return [(key, each.to_numpy()) for key, each in (value.items() if value.ndim > 1 else [("", value)])]
    if callable(value):
        return []
    slots = [(key, getattr(value, key, None)) for key in getattr(type(value), "__slots__", ())]
    members = [*getattr(value, "__dict__", {}).items(), *slots]
    if "-packages" in (getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""):
        return (
            [each for each in members if not isinstance(each[1], (str, bool, enum.Enum))]
            if members
            else [("", str(value))]
        )
    return members or [("", str(value))]

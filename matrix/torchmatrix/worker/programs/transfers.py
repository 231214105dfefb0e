"""Counts, by line, the copies from host to device and the calls of `empty_cache()`. Used by `audit` alone."""

from __future__ import annotations

import sys
from time import perf_counter
from types import FrameType
from typing import Any, Callable

from torchmatrix.portable.messages import Transfers
from torchmatrix.worker.column import device
from torchmatrix.worker.programs.recorder import Recorder


class TransferWatch:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.found: dict[tuple[str, str, int], Transfers] = {}

    def install(self, torch: Any) -> None:
        for name in ("to", "cuda"):
            self._watch_copy(torch.Tensor, name, lambda arguments, result: (arguments[0], result))
        for name in ("copy_", "__setitem__"):
            self._watch_copy(torch.Tensor, name, lambda arguments, result: (_last_tensor(arguments), arguments[0]))
        for name in ("tensor", "as_tensor"):
            self._watch_copy(torch, name, lambda arguments, result: (arguments[0] if arguments else result, result))
        real = torch.cuda.empty_cache

        def empty_cache() -> None:
            device.synchronize_if_used()  # so that the time is its own
            began = perf_counter()
            real()
            self._count("empty-cache", perf_counter() - began, 0)

        torch.cuda.empty_cache = empty_cache

    def _watch_copy(self, owner: Any, name: str, ends: Callable[[Any, Any], tuple[Any, Any]]) -> None:
        real = getattr(owner, name)

        def watched(*arguments: Any, **options: Any) -> Any:
            if name in ("to", "cuda") and not _on_device(arguments[0]):
                device.synchronize_if_used()
            began = perf_counter()
            result = real(*arguments, **options)
            seconds = perf_counter() - began
            source, target = ends(arguments, result)
            if _on_device(target) and source is not None and not _on_device(source):
                copied = source if hasattr(source, "element_size") else target
                self._count("copy", seconds, copied.numel() * copied.element_size())
            return result

        setattr(owner, name, watched)

    def _count(self, kind: str, seconds: float, size_bytes: int) -> None:
        frame: FrameType | None = sys._getframe(2)
        if frame and frame.f_code.co_filename.endswith("module.py"):
            return  # moving a model copies each of its parameters, once
        while frame and not self._recorder.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            key = (kind, frame.f_code.co_filename, frame.f_lineno)
            empty = Transfers(kind=kind, file=key[1], line=key[2], count=0, seconds=0.0, size_bytes=0)
            counted = self.found.setdefault(key, empty)
            counted["count"] += 1
            counted["seconds"] += seconds
            counted["size_bytes"] += size_bytes


def _on_device(value: Any) -> bool:
    return getattr(getattr(value, "device", None), "type", "cpu") not in ("cpu", "meta")


def _last_tensor(arguments: Any) -> Any:
    return arguments[-1] if len(arguments) > 1 and hasattr(arguments[-1], "element_size") else None

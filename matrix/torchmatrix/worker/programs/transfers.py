"""Counts, by line, the copies from host to device and the calls of `empty_cache()`. Used by `audit` alone."""

from __future__ import annotations

import sys
from time import perf_counter
from typing import Any, Callable

from torchmatrix.portable.messages import Transfers
from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.process.failures import outwards
from torchmatrix.worker.programs.recorder import Recorder


class TransferWatch:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.found: dict[tuple[str, str, int], Transfers] = {}

    def install(self) -> None:
        for path in ("torch:Tensor.to", "torch:Tensor.cuda"):
            self._watch_copy(path, lambda arguments, result: (arguments[0], result), waits=True)
        for path in ("torch:Tensor.copy_", "torch:Tensor.__setitem__"):
            self._watch_copy(path, lambda arguments, result: (_last_tensor(arguments), arguments[0]))
        for path in ("torch:tensor", "torch:as_tensor"):
            self._watch_copy(path, lambda arguments, result: (arguments[0] if arguments else result, result))
        patches.replace("torch:cuda.empty_cache", patches.around(self._empty_cache), needed_by=())

    def _empty_cache(self, real: Any) -> None:
        device.synchronize_if_used()  # so that the time is its own
        began = perf_counter()
        real()
        self._count("empty-cache", perf_counter() - began, 0)

    def _watch_copy(self, path: str, ends: Callable[[Any, Any], tuple[Any, Any]], waits: bool = False) -> None:
        def watched(real: Any, /, *arguments: Any, **options: Any) -> Any:
            if waits and not _on_device(arguments[0]):
                device.synchronize_if_used()
            began = perf_counter()
            result = real(*arguments, **options)
            seconds = perf_counter() - began
            source, target = ends(arguments, result)
            if _on_device(target) and source is not None and not _on_device(source):
                copied = source if hasattr(source, "element_size") else target
                self._count("copy", seconds, copied.numel() * copied.element_size())
            return result

        patches.replace(path, patches.around(watched), needed_by=())

    def _count(self, kind: str, seconds: float, size_bytes: int) -> None:
        frame = sys._getframe(3)
        place = next(((file, line) for _, file, line in outwards(frame) if self._recorder.is_users(file)), None)
        # Moving a model copies each of its parameters, once.
        if place and not frame.f_code.co_filename.endswith("module.py"):
            empty = Transfers(kind=kind, file=place[0], line=place[1], count=0, seconds=0.0, size_bytes=0)
            counted = self.found.setdefault((kind, *place), empty)
            counted["count"] += 1
            counted["seconds"] += seconds
            counted["size_bytes"] += size_bytes


def _on_device(value: Any) -> bool:
    return getattr(getattr(value, "device", None), "type", "cpu") not in ("cpu", "meta")


def _last_tensor(arguments: Any) -> Any:
    return arguments[-1] if len(arguments) > 1 and hasattr(arguments[-1], "element_size") else None

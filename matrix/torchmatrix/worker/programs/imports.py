"""Times a program's imports of libraries apart, and tells of each module once it is loaded.

What `import torch` loads by the way differs between releases. Left in, a library would cost one column and not another.
"""

from __future__ import annotations

import sys
import threading
from typing import Any, Callable

from torchmatrix.worker import patches
from torchmatrix.worker.column.memory import own_bytes
from torchmatrix.worker.process.failures import is_library
from torchmatrix.worker.programs.turns import Turns


class ImportWatch:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._thread = turns, threading.get_ident()
        self.listeners: list[Callable[[Any], None]] = []
        self.before_library: Callable[[], None] = lambda: None  # not called for what a library imports in turn
        self._loading: list[str] = []
        self.size_bytes = 0  # of the memory that the libraries took
        patches.replace("importlib:_bootstrap._find_and_load", self._timing, needed_by=["memory", "time"])

    def forked(self) -> None:
        self._thread = threading.get_ident()

    def count_cuda_start(self) -> None:
        """Time the start of CUDA with the imports. It takes a process longer while another has the GPU open."""

        def start(real: Any) -> None:
            cuda, began_s = sys.modules["torch"].cuda, self._turns.now_s()
            is_first = patches.undo(timing)  # torch calls it again and again, and some of its modules keep the patch
            real()
            if is_first and threading.get_ident() == self._thread:
                if cuda.device_count() == 1:  # among several, the program has yet to choose
                    cuda.synchronize()  # which makes the context
                self._turns.import_s += self._turns.now_s() - began_s

        patches.replace("torch:cuda._lazy_init", timing := patches.around(start), needed_by=())

    def _timing(self, real: Any) -> Any:
        self._real = real
        return self._find_and_load

    def _find_and_load(self, name: str, importer: Any) -> Any:
        if name in sys.modules:
            return self._real(name, importer)
        if threading.get_ident() != self._thread:
            return self._load(name, importer)
        if not any(map(_is_library, reversed(self._loading))):
            self.before_library()
        began_s, other_bytes = self._turns.now_s(), own_bytes() - self.size_bytes
        self._loading.append(name)
        try:
            module = self._load(name, importer)
        finally:
            self._loading.pop()
        if _is_library(name):
            self.size_bytes = own_bytes() - other_bytes
            self._turns.import_s += self._turns.now_s() - began_s
        return module

    def _load(self, name: str, importer: Any) -> Any:
        module = self._real(name, importer)
        for listener in self.listeners:
            listener(module)
        return module


def _is_library(name: str) -> bool:
    """Return whether a module that is loaded, or whose code is running, is a library's."""
    file = getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None) or ""
    return name in sys.modules and (is_library(file) or name.partition(".")[0] == "torch")

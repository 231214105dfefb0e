"""Times a program's imports of libraries apart, and tells of each module once it is loaded.

What `import torch` loads by the way differs between releases. Left in, a library would cost one column and not another.
"""

from __future__ import annotations

import sys
import threading
from time import perf_counter
from typing import Any, Callable

from torchmatrix.worker import patches
from torchmatrix.worker.column.memory import own_bytes
from torchmatrix.worker.process.failures import is_library
from torchmatrix.worker.programs.turns import Turns


class ImportWatch:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._thread = turns, threading.get_ident()
        self.listeners: list[Callable[[Any], None]] = []
        self.size_bytes = 0  # of the memory that the libraries took
        patches.replace("importlib:_bootstrap._find_and_load", self._timing, needed_by=["memory", "time"])

    def _timing(self, real: Any) -> Any:
        self._real = real
        return self._find_and_load

    def _find_and_load(self, name: str, importer: Any) -> Any:
        if name in sys.modules:
            return self._real(name, importer)
        before_s, began, other_bytes = self._turns.import_s, perf_counter(), own_bytes() - self.size_bytes
        module = self._real(name, importer)
        for listener in self.listeners:
            listener(module)
        file = getattr(getattr(module, "__spec__", None), "origin", None) or ""
        if threading.get_ident() == self._thread and (is_library(file) or name.partition(".")[0] == "torch"):
            self.size_bytes = own_bytes() - other_bytes
            self._turns.import_s = before_s + perf_counter() - began
        return module

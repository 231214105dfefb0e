"""Clears up after a case that shares its process, and tells whether it left anything behind for the next."""

from __future__ import annotations

import gc
import os
import sys
import threading
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.column.describing import DEFAULTS, read_setting

# Under `torch.`, besides the defaults that describe a column.
_SETTINGS = (
    *("is_grad_enabled", "is_inference_mode_enabled", "is_anomaly_enabled", "get_num_threads", "get_default_dtype"),
    *("is_autocast_enabled", "is_autocast_cpu_enabled", "_C._len_torch_function_stack", "_C._len_torch_dispatch_stack"),
    *("backends.cudnn.deterministic", "backends.quantized.engine", "backends.cuda.preferred_blas_library"),
    *(f"backends.cuda.{kernel}_sdp_enabled" for kernel in ("flash", "math", "mem_efficient")),
)
_PATCHED = ("", "Tensor", "nn.functional", "nn.Module")  # where a case might replace a function
_SMALLEST_FLOAT = 5e-324  # becomes 0 in arithmetic once denormal numbers are flushed


class ProcessState:
    """The state of the process before a case."""

    def __init__(self) -> None:
        self._modules, self._path = set(sys.modules), list(sys.path)
        self._settings, self._functions = _settings(), _functions()

    def restore(self, file: str) -> bool:
        """Forget the case's file and the modules beside it, and return whether all is now as before."""
        folder = os.path.join(os.path.dirname(file), "")
        for name in set(sys.modules) - self._modules:
            source = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None) or ""
            if source.startswith(folder) and "-packages" + os.sep not in source:
                del sys.modules[name]
        sys.path[:] = self._path
        gc.collect()
        gc.freeze()  # or each later case would wait for a search through all libraries that have been imported
        if device.cuda_started():
            sys.modules["torch"].cuda.empty_cache()
        functions = _functions()
        kept = all(functions.get(name) is function for name, function in self._functions.items())
        return kept and _settings() == self._settings and not _has_children()


def _settings() -> list[Any]:
    python = [dict(os.environ), os.getcwd(), gc.isenabled(), gc.get_threshold(), sys.getprofile(), sys.gettrace()]
    python += [threading.active_count(), _SMALLEST_FLOAT + _SMALLEST_FLOAT > 0]
    return [*python, *(read_setting(path) for path in (*DEFAULTS.values(), *_SETTINGS))]


def _functions() -> dict[tuple[str, str], Any]:
    spaces = {path: getattr(patches.find(f"torch:{path}", needed_by=()), "__dict__", {}) for path in _PATCHED}
    return {(path, name): value for path, space in spaces.items() for name, value in space.items() if callable(value)}


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True

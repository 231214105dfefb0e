"""Imports Dynamo once in a parent, where every child would. From 2.1 on, making an optimizer imports it."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading

from torchmatrix.worker.patches import after_import

_MODULE = "torch._dynamo"
_STEERS_IT = ("TORCH", "PYTORCH", "TRITON", "AOT_")
_ASKS_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"  # or a look for a GPU would make CUDA unusable after a fork
_found = {"is_worth_it": False}


def watch() -> None:
    """Note in a child whether it imports Dynamo, with no setting of its own that the import would read."""
    before = _settings()
    if _MODULE not in sys.modules:
        after_import(_MODULE, lambda _: _found.update(is_worth_it=_settings() == before))


def is_worth_it() -> bool:
    return _found["is_worth_it"]


def preload() -> str:
    """Import it, and return what makes this parent unfit to fork, if anything does."""
    before = dict(os.environ)
    os.environ[_ASKS_NVML] = "1"
    gc.disable()
    try:
        importlib.import_module(_MODULE)
    except Exception as error:
        return "" if getattr(error, "name", "") == _MODULE else f"{type(error).__name__}: {error}"  # 1.13 has none
    finally:
        gc.freeze()
        gc.enable()
        os.environ.clear()
        os.environ.update(before)
    if not (pid := os.fork()):
        os._exit(getattr(sys.modules["torch"]._C, "_cuda_isInBadFork", bool)())
    return "it starts CUDA or a thread" if os.waitpid(pid, 0)[1] or threading.active_count() > 1 else ""


def _settings() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name.startswith(_STEERS_IT) and "TORCHMATRIX" not in name
    }

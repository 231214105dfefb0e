"""Keeps all of Inductor's caches in the folder that TORCHINDUCTOR_CACHE_DIR names."""

from __future__ import annotations

import os
import sys
from typing import Any

from torchmatrix.worker import patches

_INDUCTOR = "TORCHINDUCTOR_CACHE_DIR"
_REMEMBER_IT = ("torch._inductor.runtime.runtime_utils", "torch._inductor.utils", "torch._inductor.codecache")


def gather() -> None:
    """Move the precompiled headers there too. From 2.8 on they ignore that variable, and would be the user's own."""
    patches.after_import("torch._inductor.codecache", _move_headers)


def start_empty(folder: str) -> None:
    """Give Inductor and Triton new caches in a folder."""
    os.environ.update({name: os.path.join(folder, name) for name in (_INDUCTOR, "TRITON_CACHE_DIR")})
    for module in _REMEMBER_IT:
        getattr(getattr(sys.modules.get(module), "cache_dir", None), "cache_clear", int)()
    gather()


def _move_headers(codecache: Any) -> None:
    if hasattr(codecache, "_HEADER_DIR") and _INDUCTOR in os.environ:
        headers = os.path.join(os.environ[_INDUCTOR], "precompiled_headers")
        patches.replace_on(codecache, "_HEADER_DIR", lambda _: headers, needed_by=())
        patches.replace_on(codecache, "_HEADER_LOCK_DIR", lambda _: os.path.join(headers, "locks"), needed_by=())

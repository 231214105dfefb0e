"""The device as the clock sees it, and the column's settings of torch."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from typing import Any, Callable

from torchmatrix.portable.messages import Task


def _no_queue() -> None:
    pass


def prepare(task: Task) -> Any:
    """Apply the column's settings, and return its device."""
    import torch

    apply_settings(task)
    device = torch.device(task["device"])
    if device.type in ("cuda", "xpu"):
        getattr(torch, device.type).set_device(device.index or 0)
    return device


def apply_settings(task: Task) -> None:
    import torch

    _Metal.is_chosen = task["device"] == "mps"
    if threads := task.get("threads"):
        torch.set_num_threads(threads)
    for path, value in task.get("flags", {}).items():
        set_flag(path, value)


def set_flag(path: str, value: Any) -> None:
    """Set something under `torch.`, or call it with the value."""
    *owners, name = path.split(".")
    if "config" in owners:  # of a compiler, which torch does not import by itself
        importlib.import_module(".".join(["torch", *owners[: owners.index("config") + 1]]))
    owner = functools.reduce(getattr, owners, sys.modules["torch"])
    if callable(getattr(owner, name)):
        getattr(owner, name)(value)
    else:
        setattr(owner, name, value)  # not a patch


def overridden_flags(task: Task) -> list[str]:
    """Return the column's flags that the case has set otherwise, which leaves an experiment without its setting."""
    return [path for path, value in task.get("flags", {}).items() if "torch" in sys.modules and _differs(path, value)]


def _differs(path: str, value: Any) -> bool:
    try:
        now = operator.attrgetter(path)(sys.modules["torch"])
    except RuntimeError:  # `allow_tf32` from 2.9 on, once the case has set `fp32_precision`
        return True
    return not callable(now) and now != value


def synchronizer(device: Any) -> Callable[[], None]:
    """Return a function that waits until the device has done all that was queued."""
    import torch

    if device.type == "mps":
        return _Metal.synchronize
    return _no_queue if device.type == "cpu" else getattr(torch, device.type).synchronize


class _Metal:
    """Waits by a copy to the host, alike in all releases: the older ones have no `torch.mps`."""

    is_chosen = False  # unless it is the run's device, merely asking would start Metal in a forked process

    @staticmethod
    def synchronize() -> None:
        sys.modules["torch"].ones(1, device="mps").cpu()


def started() -> list[Any]:
    """Return torch's module for each accelerator that is in use, and start none. Scripts choose their own."""
    known = getattr(sys.modules.get("torch"), "__dict__", {})
    backends: list[Any] = [known.get(name) for name in ("cuda", "xpu")]
    return [each for each in backends if hasattr(each, "is_initialized") and each.is_initialized()]


def is_used() -> bool:
    return _Metal.is_chosen or bool(started())


def synchronize_if_used() -> None:
    for backend in () if is_capturing() else started() + [_Metal] * _Metal.is_chosen:
        backend.synchronize()


def is_capturing() -> bool:
    """Return whether a CUDA graph is being recorded. Nothing runs then, and nothing may be waited for."""
    return cuda_started() and bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def cuda_started() -> bool:
    cuda: Any = getattr(sys.modules.get("torch"), "cuda", None)
    return hasattr(cuda, "is_initialized") and bool(cuda.is_initialized())

"""Lists the GPUs as CUDA numbers them, and selects one in a way that every release of torch reads."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

VISIBLE, ORDER, BY_BUS = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PCI_BUS_ID"
# torch 1.13.0 counts only whole numbers in the list. CUDA stops reading at the -1.
_COUNTED_AS_ONE = ",-1,0"
_ASKS_THE_DRIVER = """
import ctypes, uuid
cuda, count, device, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), (ctypes.c_char * 16)()
assert not cuda.cuInit(0) and not cuda.cuDeviceGetCount(ctypes.byref(count))
for number in range(count.value):
    assert not cuda.cuDeviceGet(ctypes.byref(device), number) and not cuda.cuDeviceGetUuid(name, device)
    print(f"GPU-{uuid.UUID(bytes=name.raw)}")
"""
_DRIVER_LIMIT_S = 60


class Gpu(NamedTuple):
    name: str
    uuid: str
    selector: str  # its entry in CUDA_VISIBLE_DEVICES, when the cards are in the order of their buses


def selecting(gpus: Sequence[Gpu]) -> str:
    selectors = ",".join(gpu.selector for gpu in gpus)
    return selectors + _COUNTED_AS_ONE * selectors.startswith("MIG-")


@contextlib.contextmanager
def open_nvml() -> Iterator[Any]:
    """Open NVML, and pass over whatever it cannot tell for want of a driver or of rights."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
    try:
        with contextlib.suppress(pynvml.NVMLError):
            yield pynvml
    finally:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def visible_gpus() -> list[Gpu]:
    """Return the GPUs that the user's own Python would see, in its order."""
    gpus = _as_numbered(_cards())
    if VISIBLE not in os.environ or not gpus:
        return gpus
    visible = []
    for entry in (entry.strip() for entry in os.environ[VISIBLE].split(",")):
        named = [gpu for index, gpu in enumerate(gpus) if entry and (entry == str(index) or gpu.uuid.startswith(entry))]
        if not named and not entry.startswith("MIG-"):
            break  # CUDA ignores all from the first entry that it does not know
        visible.append(named[0] if named else Gpu("MIG instance", entry, entry))
    return visible


def _cards() -> list[tuple[str, str] | None]:
    """Return each card's name and UUID in the order of their buses, and None for one that cannot be opened."""
    cards: list[tuple[str, str] | None] = []
    with open_nvml() as library:
        for index in range(library.nvmlDeviceGetCount()):
            try:
                handle = library.nvmlDeviceGetHandleByIndex(index)
                cards.append((library.nvmlDeviceGetName(handle), library.nvmlDeviceGetUUID(handle)))
            except library.NVMLError:
                cards.append(None)
    return cards


def _as_numbered(cards: Sequence[tuple[str, str] | None]) -> list[Gpu]:
    """Return the cards in CUDA's order. Unless they are alike and all open, only the driver knows that."""
    names = {uuid: name for name, uuid in filter(None, cards)}
    by_bus = users = tuple(names)
    if names and (None in cards or len(set(names.values())) > 1):
        by_bus = _drivers_order(BY_BUS) or by_bus
        users = _drivers_order(os.environ.get(ORDER, "FASTEST_FIRST")) or by_bus
    return [Gpu(names.get(uuid, "GPU"), uuid, str(by_bus.index(uuid))) for uuid in users if uuid in by_bus]


@functools.cache
def _drivers_order(order: str) -> tuple[str, ...]:
    """Return the UUIDs of all cards. It asks in another process, since CUDA reads its variables once."""
    variables = {name: value for name, value in os.environ.items() if name != VISIBLE} | {ORDER: order}
    with contextlib.suppress(subprocess.SubprocessError, OSError):
        command = [sys.executable, "-I", "-c", _ASKS_THE_DRIVER]
        asked = subprocess.run(command, env=variables, capture_output=True, check=True, timeout=_DRIVER_LIMIT_S)
        return tuple(asked.stdout.decode().split())
    return ()

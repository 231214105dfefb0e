"""Reads the counters of memory that the kernel and the allocators keep anyway. Outside Linux the host has none."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import posix  # its functions are not redirected, and so are quick
import re
import sys
from typing import NamedTuple

from torchmatrix.portable import cgroups
from torchmatrix.worker.column import device

_LIBC = ctypes.CDLL(None)
_CODE = re.compile(r"\.so(\.|$)|/bin/|^/dev/|^/usr/|^/memfd:|^/SYSV")
_PYTHON_BLOCK_BYTES = 64  # about what a small object takes


class Host(NamedTuple):
    own: int  # resident, and backed by no file
    files: int  # resident, and mapped from files
    peak: int  # of both together, since the last reset
    in_use: int  # handed out by the allocators, without what they keep in their pools
    heap: int  # the size of glibc's, whether or not it is resident
    addresses: int  # all that is mapped


class _Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("arenas", "b", "c", "d", "mapped", "e", "f", "used", "g", "h")]


_heap = getattr(_LIBC, "mallinfo2", None)
if _heap:
    _heap.restype = _Heap  # not a patch


def _read(path: str, most_bytes: int) -> str:
    with contextlib.suppress(OSError):
        descriptor = posix.open(path, os.O_RDONLY)
        text = posix.read(descriptor, most_bytes).decode(errors="replace")
        posix.close(descriptor)
        return text
    return ""


def counters(path: str) -> dict[str, int]:
    return {name: int(size) * 1024 for name, size in re.findall(r"(\w+):\s+(\d+) kB", _read(path, 8192))}


def host() -> Host:
    found = counters("/proc/self/status")
    own = found.get("RssAnon", 0) + found.get("RssShmem", 0)
    heap = _heap() if _heap else None
    # Another allocator than glibc's, or an old one, leaves only what is resident.
    in_use = heap.used + heap.mapped + _PYTHON_BLOCK_BYTES * sys.getallocatedblocks() if heap and heap.used else own
    size = heap.arenas + heap.mapped if heap and heap.used else 0
    return Host(own, found.get("RssFile", 0), found.get("VmHWM", 0), in_use, size, found.get("VmSize", 0))


def own_bytes() -> int:
    """Return the resident memory that no file backs. Quick enough to ask around every import."""
    _, resident, shared, *_ = (_read("/proc/self/statm", 256) or "0 0 0").split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def release_pools() -> None:
    """Give freed memory back, so that what an earlier case left cannot hide what the next one takes."""
    getattr(_LIBC, "malloc_trim", int)(0)


def reset_peaks(on_host: bool = True, on_device: bool = True) -> None:
    with contextlib.suppress(OSError):
        if on_host:
            descriptor = posix.open("/proc/self/clear_refs", os.O_WRONLY)
            posix.write(descriptor, b"5")
            posix.close(descriptor)
    for allocator in device.started() if on_device else ():
        allocator.reset_peak_memory_stats()


def on_device() -> tuple[int, int, int]:
    """Return what is allocated, and the peaks of that and of what is reserved."""
    for allocator in device.started():
        found = allocator.memory_stats_as_nested_dict()
        allocated, reserved = (found[name]["all"] for name in ("allocated_bytes", "reserved_bytes"))
        return allocated["current"], allocated["peak"], reserved["peak"]
    return 0, 0, 0


def of_the_card() -> dict[str, int]:
    """Return the card's size, and what is taken of it outside torch's allocator, by this process or by others."""
    with contextlib.suppress(Exception):  # there may be none, or it has failed
        allocator = device.started()[0]
        free, total = allocator.mem_get_info()
        return {"card": total, "outside": total - free - allocator.memory_reserved()}
    return {}


def mapped_data() -> int:
    """Return the resident part of mapped files that are no libraries, such as weights."""
    maps = re.findall(
        r"(?m)^[0-9a-f]+-\S+(?: \S+){4} +(/.*)\n(?:.*\n)*?Rss: +(\d+)(?:.*\n)*?Anonymous: +(\d+)",
        text("/proc/self/smaps"),
    )
    return sum(int(resident) - int(own) for path, resident, own in maps if not _CODE.search(path)) * 1024


def free_on_host() -> int:
    return cgroups.free_bytes(counters("/proc/meminfo").get("MemAvailable", 0))


def text(path: str) -> str:
    with contextlib.suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""

"""Sizes on disk: measured with hard links counted once, or estimated before an install."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from torchmatrix.model.columns import Recipe

GB = 10**9
_BLOCK_BYTES = 512
# A wheel this large is a CUDA build, which brings NVIDIA's libraries with it.
_CUDA_WHEEL_BYTES = 400 * 10**6
# A CPU build with its dependencies and bytecode, over its wheel.
_CPU_GROWTH = 5
# From which release on: a CUDA build's size with its libraries.
_CUDA_BYTES = (((2, 11), 5.5 * GB), ((2, 7), 7 * GB), ((2, 0), 5.5 * GB), ((0,), 3.5 * GB))
_CONDA_BYTES = {"cpu": 2 * GB, "cuda": 7 * GB}
_PACKED_SHARE = {"cpu": 0.25, "cuda": 0.55}

Files = dict[tuple[int, int], int]


class Estimate(NamedTuple):
    download_bytes: int
    disk_bytes: int


def estimate(recipe: Recipe, wheel_bytes: int | None) -> Estimate:
    if recipe.source == "conda":
        kind, disk = recipe.variant, float(_CONDA_BYTES[recipe.variant])
    elif is_cuda_build(recipe, wheel_bytes):
        kind, disk = "cuda", next(size for first, size in _CUDA_BYTES if Version(recipe.torch).release >= first)
    else:
        kind, disk = "cpu", wheel_bytes * _CPU_GROWTH if wheel_bytes else GB
    return Estimate(round(disk * _PACKED_SHARE[kind]), round(disk))


def is_cuda_build(recipe: Recipe, wheel_bytes: int | None) -> bool:
    if wheel_bytes:
        return wheel_bytes >= _CUDA_WHEEL_BYTES
    return sys.platform == "linux" and "cpu" not in (Version(recipe.torch).local, recipe.origin.rpartition("/")[2])


def files_under(folders: Iterable[Path]) -> Files:
    """Return bytes on disk by inode, so that uniting two of these counts a shared file once."""
    files: Files = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                try:
                    status = os.lstat(os.path.join(parent, name))
                except OSError:  # another process is installing or evicting
                    continue
                files[status.st_dev, status.st_ino] = status.st_blocks * _BLOCK_BYTES
    return files


def bytes_under(*folders: Path) -> int:
    return sum(files_under(folders).values())


def disk_bytes(folder: Path) -> tuple[int, int]:
    """Return the total and the free space of the disk that holds a folder, which need not exist yet."""
    usage = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists()))
    return usage.total, usage.free


def free_bytes(folder: Path) -> int:
    return disk_bytes(folder)[1]


def size_text(count: int) -> str:
    if count >= GB:
        return f"{count / GB:.1f} GB"
    return f"{count / 10**6:.0f} MB" if count >= 10**6 else f"{count / 10**3:.0f} kB"

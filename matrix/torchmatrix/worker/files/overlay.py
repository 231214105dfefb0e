"""Mounts a private layer over the folders where people keep files. Nothing is copied until it is written."""

from __future__ import annotations

import contextlib
import itertools
import os
import site
import sys
import tempfile
from typing import Collection, NamedTuple

from torchmatrix.worker.files import mounts
from torchmatrix.worker.files.paths import is_below, is_below_any

# A library that is loaded already would be loaded a second time through a layer.
_SYSTEM = ("bin", "boot", "dev", "etc", "lib", "nix", "opt", "proc", "run", "sbin", "snap", "sys", "usr", "var")
# The best first. `volatile` spares a sync of the whole disk when the process ends.
_AS_ROOT = ("redirect_dir=on,metacopy=on,volatile", "redirect_dir=on", "userxattr")
_AS_USER = ("userxattr,volatile",)
_MOST_ENTRIES = 200  # of a folder, whose owners are looked at


class Covered(NamedTuple):
    layers: dict[str, str]  # each covered folder's changes
    bare: list[str]  # paths below them that have no layer


def cover(writable: Collection[str], scratch: str) -> Covered:
    """Enter a namespace, cover what can be covered, and give each writable path a mount of its own. Raises OSError."""
    here = os.getcwd()
    own = {os.path.realpath(path) for path in (here, os.path.expanduser("~"), tempfile.gettempdir())}
    mine = set(filter(_is_mine, own))  # a user namespace no longer tells
    is_root, table = mounts.enter_namespace(), mounts.table()
    wanted = own | _top_folders() if is_root else mine
    tops = [path for path in wanted - {os.sep} if os.path.isdir(path) and not is_below_any(path, writable)]
    below = [path for path in table if is_below_any(path, tops)]
    as_they_are = [*_installed(), *_sockets(), *(path for path in below if "ro" in table[path])]
    layers: dict[str, str] = {}
    bare: list[str] = []
    with mounts.Pins() as pins:
        pinned = {}
        for path in {*tops, *below, *writable, *(each for each in as_they_are if is_below_any(each, tops))}:
            with contextlib.suppress(OSError):
                pinned[path] = pins.pin(path)
        for path, original in sorted(pinned.items()):  # outer ones first, since each hides what is mounted below it
            if is_below_any(path, writable):
                if path in writable:
                    mounts.bind(original, path)
                continue
            outer = max((each for each in (*layers, *bare) if is_below(path, each)), key=len, default=None)
            is_wanted = path not in as_they_are and os.path.isdir(original)
            if is_wanted and outer in layers and path not in below:
                continue
            store = os.path.join(pinned[scratch], f"layer{len(layers)}-{len(bare)}")
            if is_wanted and _mounted(path, original, store, _AS_ROOT if is_root else _AS_USER):
                layers[path] = os.path.join(scratch, os.path.basename(store), "upper")
            else:
                bare.append(path)
                if outer in layers:
                    mounts.bind(original, path)
    os.chdir(here)
    return Covered(layers, bare)


def _top_folders() -> set[str]:
    with os.scandir(os.sep) as entries:
        return {each.path for each in entries if not each.is_symlink() and each.name.rstrip("x2346") not in _SYSTEM}


def _is_mine(folder: str) -> bool:
    """Return whether a folder suits a layer without root, which cannot change files of another user or group."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        statuses = [os.stat(folder), *map(os.lstat, itertools.islice(entries, _MOST_ENTRIES))]
        return all((each.st_uid, each.st_gid) == (os.geteuid(), os.getegid()) for each in statuses)
    return False


def _installed() -> list[str]:
    folders = [*getattr(site, "getsitepackages", list)(), os.path.join(sys.base_prefix, "lib")]
    return [os.path.realpath(each) for each in (*folders, *(path for path in sys.path if path.endswith("-packages")))]


def _sockets() -> list[str]:
    """Return the sockets that something listens on, such as a database's. None can be reached through a layer."""
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as lines:
        paths = {fields[7] for line in lines if len(fields := line.rstrip("\n").split(None, 7)) > 7}
        return [os.path.realpath(path) for path in paths if path.startswith(os.sep)]
    return []


def _mounted(path: str, lower: str, store: str, choices: tuple[str, ...]) -> bool:
    """Mount a layer, kept on the disk if its file system allows, and otherwise in memory."""
    os.mkdir(store)
    for in_memory in (False, True):
        with contextlib.suppress(OSError):
            if in_memory:
                mounts.mount("tmpfs", store, "tmpfs")
            for name in ("upper", "work"):
                os.mkdir(os.path.join(store, name))
            os.chmod(f"{store}/upper", os.stat(lower).st_mode)
            for options in choices:
                with contextlib.suppress(OSError):
                    places = f"lowerdir={lower},upperdir={store}/upper,workdir={store}/work"
                    mounts.mount("overlay", path, "overlay", 0, f"{places},{options}")
                    return True
    return False

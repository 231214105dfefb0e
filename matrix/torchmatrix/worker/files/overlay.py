"""Gives this process, and all that it starts, a private layer over some folders. Nothing is copied until written.

It needs Linux, and the right to mount: root's, or that of a user namespace.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from typing import Iterable, Iterator

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOST_ENTRIES = 2000  # of a folder, looked at for links


def cover(folder: str, shared: Iterable[str], scratch: str) -> dict[str, str]:
    """Cover a folder, and return each covered folder's layer of changes. Raises OSError.

    The `shared` folders stay as they are. Mounts below the folder, and folders that it links to, get layers too.
    """
    if sys.platform != "linux" or folder == os.sep:
        raise OSError("the root folder cannot be covered" if folder == os.sep else "only Linux has private mounts")
    options = _enter_namespace()
    kept = {path: _pinned(path) for path in map(os.path.realpath, (*shared, scratch)) if os.path.isdir(path)}
    tops = [folder, *(path for path in _linked(folder, 2) if not _is_below(folder, path))]
    mounts = [path for path in _mounts() if any(_is_below(path, top) for top in tops)]
    # Outer ones first, since each hides what is mounted below it.
    pinned = {path: _pinned(path) for path in sorted({*tops, *mounts})}
    store = os.path.join(kept[os.path.realpath(scratch)], "layers")
    layers: dict[str, str] = {}
    for number, (path, lower) in enumerate(pinned.items()):
        if not os.path.isdir(lower):
            _mount(lower, path, None, _BIND)
        elif path in mounts or not any(_is_below(path, outer) for outer in layers):
            layers[path] = _overlay(path, lower, f"{store}{number}", options)
    for path, original in kept.items():
        if any(_is_below(path, covered) and path != covered for covered in layers):
            _mount(original, path, None, _BIND | _RECURSIVE)
    os.chdir(folder)
    return layers


def _enter_namespace() -> list[str]:
    """Get mounts of our own, and return the overlay's options to try there."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    options = [",redirect_dir=on", ""]
    if libc.unshare(_NEW_MOUNTS):
        _check(libc.unshare(_NEW_USER | _NEW_MOUNTS), "a user namespace")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        options = []
    _mount("none", os.sep, None, _RECURSIVE | _PRIVATE)  # or the mounts would show outside
    return [*options, ",userxattr"]


def _overlay(path: str, lower: str, store: str, options: list[str]) -> str:
    """Mount the layer, kept on the disk if its file system allows, and otherwise in memory."""
    os.mkdir(store)
    refusal = OSError()
    for in_memory in (False, True):
        if in_memory:
            _mount("tmpfs", store, "tmpfs", 0)
        for name in ("upper", "work"):
            os.mkdir(os.path.join(store, name))
        os.chmod(f"{store}/upper", os.stat(lower).st_mode)
        for option in options:
            try:
                _mount(
                    "overlay",
                    path,
                    "overlay",
                    0,
                    f"lowerdir={lower},upperdir={store}/upper,workdir={store}/work{option}",
                )
                return f"{store}/upper"
            except OSError as error:
                refusal = error
    raise refusal


def _pinned(path: str) -> str:
    """Return a path that goes on meaning this file, whatever is mounted over it, and that needs no escaping."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _linked(folder: str, depth: int) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry, _ in zip(entries, range(_MOST_ENTRIES)):
            if entry.is_symlink():
                target = os.path.realpath(entry.path)
                if os.path.isdir(target) and not target.startswith(("/proc", "/sys", "/dev")):
                    yield target
            elif depth > 1 and entry.is_dir():
                yield from _linked(entry.path, depth - 1)


def _mounts() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]
    paths = [os.fsdecode(re.sub(rb"\\(\d{3})", lambda found: bytes([int(found[1], 8)]), each)) for each in escaped]
    return [path for path in paths if os.path.exists(path)]


def _is_below(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _mount(source: str, target: str, kind: str | None, flags: int, options: str = "") -> None:
    names = os.fsencode(source), os.fsencode(target), kind and kind.encode()
    result = ctypes.CDLL(None, use_errno=True).mount(*names, ctypes.c_ulong(flags), options.encode() or None)
    _check(result, f"a mount on {target}")


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(f"{what} was refused: {os.strerror(ctypes.get_errno())}")

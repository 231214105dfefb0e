"""Gives this process, and all that it starts, mounts of its own. That needs root's rights or a user namespace."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import sys
from typing import Collection

from torchmatrix.worker.files.paths import is_below_any

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _RECEIVES_ONLY = 0x1, 0x20, 0x1000, 0x4000, 0x80000
# A remount must repeat these, since a user namespace may not drop them.
_FLAGS = {"nosuid": 0x2, "nodev": 0x4, "noexec": 0x8, "nosymfollow": 0x100}
_OUT_OF_REACH = (errno.EACCES, errno.ENOENT, errno.EINVAL, errno.ESTALE)  # hidden, closed to this user, or gone


def enter_namespace() -> bool:
    """Get mounts of our own, and return whether that was with root's rights. Raises OSError."""
    if sys.platform != "linux":
        raise OSError("only Linux has private mounts")
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    is_root = not libc.unshare(_NEW_MOUNTS)
    if not is_root:
        _try_in_a_copy(user, group)
        _enter_as_user(user, group)
    mount("none", os.sep, None, _RECURSIVE | _RECEIVES_ONLY)  # ours do not show outside, and automounts still arrive
    return is_root


def _try_in_a_copy(user: int, group: int) -> None:
    """Raise OSError where a user namespace is of no use. Ubuntu gives one without rights, and it cannot be left."""
    pid = os.fork()
    if not pid:
        try:
            _enter_as_user(user, group)
            mount("none", os.sep, None, _RECURSIVE | _RECEIVES_ONLY)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(pid, 0)[1]:
        raise OSError("mounts and user namespaces were refused")


def _enter_as_user(user: int, group: int) -> None:
    _check(ctypes.CDLL(None, use_errno=True).unshare(_NEW_USER | _NEW_MOUNTS), "a user namespace")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def table() -> dict[str, list[str]]:
    """Return each mount's options, by its path."""
    with open("/proc/self/mountinfo", "rb") as lines:
        fields = [line.split() for line in lines]
    return {_unescaped(each[4]): each[5].decode().split(",") for each in fields}


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\(\d{3})", lambda found: bytes([int(found[1], 8)]), path))


def allow_only(writable: Collection[str], layers: Collection[str]) -> None:
    """Make every mount read-only but the layers, and those at or below the writable paths. Raises OSError."""
    for path, options in table().items():
        if "ro" not in options and path not in layers and not is_below_any(path, writable):
            try:
                mount("none", path, None, _REMOUNT | _BIND | _READ_ONLY | sum(_FLAGS.get(each, 0) for each in options))
            except OSError as error:
                if error.errno not in _OUT_OF_REACH:
                    raise


def bind(source: str, target: str) -> None:
    mount(source, target, None, _BIND | _RECURSIVE)


def mount(source: str, target: str, kind: str | None, flags: int = 0, options: str = "") -> None:
    names = os.fsencode(source), os.fsencode(target), kind and kind.encode()
    result = ctypes.CDLL(None, use_errno=True).mount(*names, ctypes.c_ulong(flags), options.encode() or None)
    _check(result, f"a mount on {target}")


class Pins(contextlib.ExitStack):
    """Gives paths that go on meaning a file whatever is mounted over it, and that need no escaping."""

    def pin(self, path: str) -> str:
        descriptor = os.open(path, os.O_PATH)
        self.callback(os.close, descriptor)
        return f"/proc/self/fd/{descriptor}"


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), f"{what} was refused: {os.strerror(ctypes.get_errno())}")

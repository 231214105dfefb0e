"""Makes Python's own functions on files use the view. Whatever gets past them meets the kernel's refusal."""

from __future__ import annotations

import builtins
import mmap
import os
import stat
import sys
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.files.entries import Entries, Entry
from torchmatrix.worker.files.hooks import Hook, Redirect, outside
from torchmatrix.worker.files.mirror import Place, opened
from torchmatrix.worker.files.view import TooLarge, View
from torchmatrix.worker.process import commit

_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # or a private map larger than the memory would be refused
_KEEP_THE_REAL = ("posix", "_io")  # imports use these, and stay as quick as they are


def install() -> None:
    """Replace the functions wherever they are held. Call it early, since libraries keep them as they are imported."""
    if isinstance(os.stat, Hook):
        return
    hooks = {id(real): Hook(real, how) for name, how in _REDIRECTS.items() if (real := getattr(os, name, None))}
    hooks[id(builtins.open)] = Hook(builtins.open, _open_file)
    for module in [each for name, each in sys.modules.items() if name not in _KEEP_THE_REAL]:
        for owner in (module, *(each for each in list(getattr(module, "__dict__", {}).values()) if type(each) is type)):
            for name, value in list(getattr(owner, "__dict__", {}).items()):
                if id(value) in hooks:
                    patches.replace_on(owner, name, lambda real: hooks[id(real)], needed_by=())
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        able.update([hooks[id(real)] for real in able if id(real) in hooks])
    patches.replace_on(mmap, "mmap", lambda _: _Map, needed_by=())


def _open_file(view: View, real: Any, file: Any, *arguments: Any, **options: Any) -> Any:
    if len(arguments) < 7 and options.get("opener") is None:
        options["opener"] = lambda path, flags: os.open(path, flags, 0o666)
    return outside(real, file, *arguments, **options)


def _open(view: View, real: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    descriptor = _descriptor(view, real, path, flags, mode, dir_fd)
    if not flags & (os.O_WRONLY | os.O_TRUNC):
        commit.note_opened(descriptor, path)
    return descriptor


def _descriptor(view: View, real: Any, path: Any, flags: int, mode: int, dir_fd: int | None) -> int:
    writes = flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC)
    if not writes and not view.mirror.exists:
        return int(real(path, flags, mode, dir_fd=dir_fd))
    is_new = flags & os.O_CREAT and flags & os.O_EXCL
    place = view.place(path, dir_fd, follow=not (is_new or flags & os.O_NOFOLLOW))
    if not writes:
        descriptor = int(_as_typed(path, real, place.stored, flags, mode))
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            view.folders[descriptor] = place
        return descriptor
    try:
        stored = view.to_make(place) if is_new else view.to_write(place, keeps_contents=not flags & os.O_TRUNC)
    except TooLarge:
        if flags & os.O_ACCMODE != os.O_RDWR:
            raise
        # Most such files are only read, and a map of one can still be changed in private.
        descriptor = int(real(place.stored, flags & ~(os.O_ACCMODE | os.O_CREAT | os.O_APPEND)))
        view.unchangeable[_identity(descriptor)] = place.seen
        return descriptor
    return int(_as_typed(path, real, stored, flags, mode))


class _Map(mmap.mmap):
    def __new__(cls, *arguments: Any, **options: Any) -> _Map:
        arguments, options = _map_arguments(*arguments, **options)
        return super().__new__(cls, *arguments, **options)


def _privately_mapped(view: View, real: Any, *arguments: Any, **options: Any) -> Any:
    given = {**dict(zip(("fileno", "length", "flags", "prot", "access", "offset"), arguments)), **options}
    if not view.unchangeable or given["fileno"] == -1 or _identity(given["fileno"]) not in view.unchangeable:
        return arguments, options
    return (), {**given, "flags": mmap.MAP_PRIVATE | _NO_RESERVE, "access": mmap.ACCESS_DEFAULT}


_map_arguments = Hook(lambda *arguments, **options: (arguments, options), _privately_mapped)


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _as_typed(typed: Any, real: Any, *arguments: Any, **options: Any) -> Any:
    """Call a function, and let its error name the path that the program gave."""
    try:
        return real(*arguments, **options)
    except OSError as error:
        error.filename = typed if isinstance(typed, int) else os.fspath(typed)
        raise


def _reading(follows: bool = True) -> Redirect:
    def redirect(view: View, real: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(path, int) or not view.mirror.exists:
            return real(path, *arguments, **options)
        place = view.place(path, options.pop("dir_fd", None), options.get("follow_symlinks", follows))
        return _as_typed(path, real, _like(path, place.stored), *arguments, **options)

    return redirect


def _access(view: View, real: Any, path: Any, mode: int, **options: Any) -> bool:
    """Say that a file may be written which would be copied for that."""
    try:
        place = view.place(path, options.pop("dir_fd", None), options.get("follow_symlinks", True))
    except OSError:
        return False
    return bool(real(place.stored, mode if place.is_direct else mode & ~os.W_OK, **options))


def _changing(follows: bool = True) -> Redirect:
    """Return the redirect of a function that changes a file's attributes."""

    def redirect(view: View, real: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        place = view.place(path, options.pop("dir_fd", None), options.pop("follow_symlinks", follows))
        if stat.S_ISLNK(mode := _as_typed(path, os.lstat, place.stored).st_mode):
            return None
        if stat.S_ISSOCK(mode):  # which cannot be opened. A fork server restricts its own
            is_own = place.is_direct or view.mirror.is_private(place)
            return real(place.stored, *arguments, **options) if is_own else None
        try:
            with opened(view.to_write(place)) as descriptor:
                return (real if follows else os.chown)(descriptor, *arguments, **options)
        except TooLarge:
            return None

    return redirect


def _truncate(view: View, real: Any, path: Any, length: int) -> None:
    if isinstance(path, int):
        return os.ftruncate(path, length)
    with open(_as_typed(path, view.to_write, view.place(path), keeps_contents=length > 0), "r+b") as file:
        file.truncate(length)
    return None


def _make(view: View, real: Any, path: Any, *arguments: Any, dir_fd: int | None = None, **options: Any) -> None:
    stored = _as_typed(path, view.to_make, view.place(path, dir_fd, follow=False))
    _as_typed(path, real, stored, *arguments, **options)


def _symlink(view: View, real: Any, src: Any, dst: Any, target_is_directory: bool = False, **options: Any) -> None:
    _make(view, lambda stored: real(src, stored), dst, **options)


def _remove(view: View, real: Any, path: Any, *, dir_fd: int | None = None) -> None:
    _as_typed(path, real, view.to_remove(view.place(path, dir_fd, follow=False)))


def _between(method: str) -> Redirect:
    def redirect(view: View, real: Any, src: Any, dst: Any, **options: Any) -> None:
        source = view.place(src, options.get("src_dir_fd"), follow=method == "link")
        getattr(view, method)(source, view.place(dst, options.get("dst_dir_fd"), follow=False))

    return redirect


def _enter(view: View, real: Any, path: Any) -> None:
    _as_typed(path, os.chdir, view.to_enter(view.place(path)))


def _working_folder(view: View, real: Any) -> Any:
    found = real()
    return _like(found, view.mirror.seen(os.fsdecode(found)))


def _list(view: View, real: Any, path: Any = None) -> Any:
    if not view.mirror.exists:
        return real(path)
    path = os.curdir if path is None else path
    return [_like(path, name) for name in _as_typed(path, view.mirror.names_in, view.place(path))]


def _scan(view: View, real: Any, path: Any = None) -> Any:
    place = view.place(os.curdir if path is None else path) if view.mirror.exists else None
    if place is None or (isinstance(path, int) and not view.mirror.is_private(place)) or _is_as_real(view, path, place):
        return real(path)
    folder = "" if isinstance(path, int) else os.fspath(os.curdir if path is None else path)
    names = _list(view, real, path)
    return Entries(
        [Entry(name, os.path.join(folder, name), os.path.join(place.seen, os.fsdecode(name))) for name in names]
    )


def _is_as_real(view: View, path: Any, place: Place) -> bool:
    """Return whether the kernel would list the same folder, and that one has no stand-ins."""
    try:
        return not view.mirror.is_private(place) and os.path.samefile(os.curdir if path is None else path, place.stored)
    except OSError:
        return False


def _like(typed: Any, text: str) -> Any:
    return os.fsencode(text) if not isinstance(typed, int) and isinstance(os.fspath(typed), bytes) else text


_REDIRECTS: dict[str, Redirect] = {
    **dict.fromkeys(("stat", "statvfs", "getxattr", "listxattr"), _reading()),
    **dict.fromkeys(("lstat", "readlink"), _reading(follows=False)),
    **dict.fromkeys(("chmod", "fchmod", "chown", "fchown", "utime", "setxattr", "removexattr"), _changing()),
    **dict.fromkeys(("mkdir", "mkfifo", "mknod"), _make),
    **dict.fromkeys(("remove", "unlink", "rmdir"), _remove),
    **dict.fromkeys(("rename", "replace"), _between("move")),
    **dict.fromkeys(("getcwd", "getcwdb"), _working_folder),
    **dict.fromkeys(("chdir", "fchdir"), _enter),
    "lchown": _changing(follows=False),
    "open": _open,
    "access": _access,
    "truncate": _truncate,
    "symlink": _symlink,
    "link": _between("link"),
    "listdir": _list,
    "scandir": _scan,
}

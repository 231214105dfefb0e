"""A private view of the whole file system, kept in a folder of its own and built only where something is written.

A folder in the mirror is either complete or sparse. A complete one has an entry for each real one: a private file, or
a stand-in, which is a link to the real file. So compiled code can use it through a relative path. A sparse one has only
private files, and the rest is looked up in the real folder. All state is on disk, so other processes share the view.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import fcntl
import itertools
import os
import shutil
import stat
import tempfile
from typing import Iterator, Mapping, NamedTuple

from torchmatrix.worker.files.paths import is_below

_STAND_IN = "/././."  # begins such a link's target, and changes nothing about where it leads
DRAFT = ".torchmatrix-draft-"  # beside its final place, since the first Landlock refuses a move between folders
_SPARSE = stat.S_ISVTX
_MOST_LINKS = 40
_MOST_ENTRIES = 500  # of a folder that is made complete without need
_MOST_ENTERED = 20_000  # the same, below the working folder
_OF_A_RUN = "samples.jsonl"  # earlier runs would use up the room
_SMALL_BYTES = 1 << 20
_PREPARED_BYTES = 20_000_000


class Place(NamedTuple):
    seen: str  # as the program knows it, without links
    mirrored: str  # where the mirror has it, or else the real file
    is_direct: bool  # it is used where it is: it is writable, or under a mounted layer

    @property
    def stored(self) -> str:
        return self.seen if self.is_direct else self.mirrored


class Mirror:
    """Must be called with Python's own file functions, and not with those of `redirect`."""

    def __init__(self, root: str, direct: Mapping[str, bool]) -> None:
        """`direct` says for some paths whether they, and all below them, are used where they are."""
        self.root, self.direct = root, direct
        self._prepared: dict[str, tuple[int, int] | None] = {}
        self.working_folder = self.seen(os.getcwd())

    @property
    def exists(self) -> bool:
        return os.access(self.root, os.F_OK)

    def seen(self, path: str) -> str:
        """Return the program's name for a path that may lie in the mirror."""
        return path[len(self.root) :] or os.sep if is_below(path, self.root) else path

    def is_private(self, place: Place) -> bool:
        return not place.is_direct and is_below(place.mirrored, self.root)

    def locate(self, path: str, follow: bool = True) -> Place:
        """Look an absolute path up. `follow` is about a link at its end."""
        way = [Place(os.sep, self.root if self.exists else os.sep, self.direct.get(os.sep, False))]
        pending, links = self._names(path), 0
        while pending:
            name = pending.pop()
            if name == os.pardir:
                del way[max(1, len(way) - 1) :]
                continue
            place = self._child(way[-1], name)
            if place.seen == "/proc":  # its links are no paths
                return Place(os.path.join(place.seen, *reversed(pending)), "", True)
            target = _link(place.stored) if pending or follow else None
            if target is None:
                way.append(place)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            del way[1 if os.path.isabs(target) else len(way) :]
            pending += self._names(target)
        return way[-1]

    def names_in(self, place: Place) -> list[str]:
        names = [name for name in os.listdir(place.stored) if not name.startswith(DRAFT)]
        is_sparse = self.is_private(place) and _is_sparse(place.stored)
        return list(dict.fromkeys([*os.listdir(place.seen), *names])) if is_sparse else names

    def own_folder(self, seen: str, complete: bool = False) -> str:
        """Return the mirror's own folder for one that exists in the view."""
        with self._locked():
            names = self._names(seen)[::-1]
            for depth in range(len(names) + 1):
                here = os.path.join(os.sep, *names[:depth])
                own = os.path.join(self.root, *names[:depth])
                if (source := _stand_in(own)) or not os.path.lexists(own):
                    self._open(own, source or here, is_moved=source not in (None, here))
            if complete:
                self._complete(own)
        return own

    def own_entry(self, place: Place, complete: bool = False) -> str:
        """Return a place's path in the mirror's own folder. In a `complete` one it is there, perhaps as a stand-in."""
        folder, name = os.path.split(place.seen)
        return os.path.join(self.own_folder(folder, complete), name)

    def own_file(self, place: Place, keeps_contents: bool) -> str:
        """Return a private copy of a real file."""
        own = self.own_entry(place)
        with self._locked():
            if _stand_in(own) or not os.path.lexists(own):  # another process may have been first
                self._copy(place.stored, own, keeps_contents)
        return own

    def own_tree(self, place: Place) -> None:
        """Make a folder complete, with the sparse ones below it, so that it can be moved."""
        for folder, _, _ in os.walk(self.own_folder(place.seen)):
            with self._locked():
                self._complete(folder)

    def stand_in(self, real: str, own: str) -> None:
        os.symlink(_STAND_IN + real, own)

    def prepare(self, seen: str, most_entries: int) -> None:
        """Make the top of a folder private in advance, with copies of small files, for compiled code that writes."""
        waiting, room_bytes = collections.deque([seen]), _PREPARED_BYTES
        while waiting and most_entries > 0:
            folder = self.locate(waiting.popleft())
            with contextlib.suppress(OSError):
                names = _names_up_to(folder.stored, most_entries)
                if names is None or folder.is_direct or _OF_A_RUN in names:
                    continue
                own, most_entries = self.own_folder(folder.seen, complete=True), most_entries - len(names)
                for name in (name for name in sorted(names) if not name.startswith((".", "__pycache__"))):
                    real = _stand_in(os.path.join(own, name))
                    if real is None:
                        continue
                    status = os.lstat(real)
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(os.path.join(folder.seen, name))
                    elif stat.S_ISREG(status.st_mode) and status.st_size <= min(_SMALL_BYTES, room_bytes):
                        room_bytes -= status.st_size
                        with contextlib.suppress(OSError):
                            self._copy(real, os.path.join(own, name), True)
                            self._prepared[os.path.join(own, name)] = _stamp(os.path.join(own, name))

    def changes(self) -> Iterator[tuple[str, str]]:
        """Yield each private file that is no untouched copy: its name, and where its contents are."""
        for folder, _, names in os.walk(self.root):
            for own in (os.path.join(folder, name) for name in names):
                seen = self.seen(own)
                if _stand_in(own) != seen and _stamp(own) not in (_stamp(seen), self._prepared.get(own)):
                    yield seen, own

    def _names(self, path: str) -> list[str]:
        return [name for name in reversed(self.seen(path).split(os.sep)) if name not in ("", os.curdir)]

    def _child(self, folder: Place, name: str) -> Place:
        seen, mirrored = os.path.join(folder.seen, name), os.path.join(folder.mirrored, name)
        if folder.mirrored.startswith(self.root):
            if real := _stand_in(mirrored):
                mirrored = real
            elif not os.access(mirrored, os.F_OK, follow_symlinks=False) and _is_sparse(folder.mirrored):
                mirrored = seen
        return Place(seen, mirrored, self.direct.get(seen, folder.is_direct))

    def _open(self, own: str, source: str, is_moved: bool) -> None:
        """Put a folder of our own in the place of a real one."""
        draft = tempfile.mkdtemp(prefix=DRAFT, dir=os.path.dirname(own))
        names = os.listdir(source) if is_moved else _names_up_to(source, self._most_entries(self.seen(own)))
        for name in names or ():
            self.stand_in(os.path.join(source, name), os.path.join(draft, name))
        with opened(draft) as descriptor:
            os.chmod(descriptor, 0o755 | (_SPARSE if names is None else 0))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(own)
        os.rename(draft, own)

    def _most_entries(self, seen: str) -> int:
        return _MOST_ENTERED if is_below(seen, self.working_folder) else _MOST_ENTRIES

    def _complete(self, own: str) -> None:
        if _is_sparse(own):
            for name in os.listdir(self.seen(own)):
                with contextlib.suppress(FileExistsError):
                    self.stand_in(os.path.join(self.seen(own), name), os.path.join(own, name))
            with opened(own) as descriptor:
                os.chmod(descriptor, 0o755)

    def _copy(self, real: str, own: str, keeps_contents: bool) -> None:
        descriptor, draft = tempfile.mkstemp(prefix=DRAFT, dir=os.path.dirname(own))
        os.close(descriptor)
        if keeps_contents:
            shutil.copyfile(real, draft)
        status = os.stat(real)
        with opened(draft) as descriptor:
            os.chmod(descriptor, stat.S_IMODE(status.st_mode))
            os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.replace(draft, own)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with open(self.root + ".lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


@contextlib.contextmanager
def opened(path: str) -> Iterator[int]:
    """Give a descriptor for changing a file's attributes, since `seccomp` passes over a change by path."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _stand_in(own: str) -> str | None:
    """Return the real path that an entry stands for."""
    target = _link(own)
    return target[len(_STAND_IN) :] if target and target.startswith(_STAND_IN + os.sep) else None


def _is_sparse(own: str) -> bool:
    try:
        return bool(os.stat(own).st_mode & _SPARSE)
    except OSError:
        return False


def _names_up_to(folder: str, most: int) -> list[str] | None:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in itertools.islice(entries, most + 1)]
    except PermissionError:
        return None
    return names if len(names) <= most else None


def _stamp(path: str) -> tuple[int, int] | None:
    return (status.st_size, status.st_mtime_ns) if (status := status_of(path)) else None


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None

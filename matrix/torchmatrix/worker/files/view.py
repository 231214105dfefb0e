"""Says which file a path means for each thing that a program does with it, and makes it private first if need be."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from typing import Any, Iterator, NamedTuple, NoReturn

from torchmatrix.worker.files.mirror import DRAFT, Mirror, Place, status_of
from torchmatrix.worker.files.paths import is_below

COPIED_BYTES = 100_000_000  # the most that a process copies of the user's files, in order to change them
PREPARED_ENTRIES = 1000


class Layout(NamedTuple):
    """All that another process needs to share a view."""

    scratch: str
    direct: dict[str, bool]
    layers: dict[str, str]
    prepares: bool  # a folder that the program enters is made private in advance


class TooLarge(PermissionError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.EACCES, "Too large to be copied for every process", path)


class View:
    """Paths may be relative, and may be bytes or path objects. What is returned is absolute text."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.mirror = layout, Mirror(os.path.join(layout.scratch, "mirror"), layout.direct)
        self._room_bytes = COPIED_BYTES
        self._removed = os.path.join(layout.scratch, "removed")
        self.folders: dict[int, Place] = {}  # by descriptor, as the program opened them
        self.unchangeable: dict[tuple[int, int], str] = {}  # large files that it opened to change, by device and inode

    def place(self, path: Any, folder: int | None = None, follow: bool = True) -> Place:
        if isinstance(path, int):
            return self._of_descriptor(path)
        text = os.fsdecode(path)
        if not text:
            _fail(errno.ENOENT, path)
        if not os.path.isabs(text):
            text = os.path.join(os.getcwd() if folder is None else self._of_descriptor(folder).seen, text)
        return self.mirror.locate(text, follow or text.endswith(os.sep))

    def to_write(self, place: Place, keeps_contents: bool = True) -> str:
        """Return a file that may be changed, or made. Raises TooLarge."""
        status = status_of(place.stored)
        if status is None:
            return self._new(place)  # which another process may be making just now
        if stat.S_ISREG(status.st_mode) and keeps_contents and self._is_users(place):
            if status.st_size > self._room_bytes:
                raise TooLarge(place.seen)
            self._room_bytes -= status.st_size
        if place.is_direct or self.mirror.is_private(place):
            return place.stored
        if stat.S_ISDIR(status.st_mode):
            return self.mirror.own_folder(place.seen)
        return self.mirror.own_file(place, keeps_contents) if stat.S_ISREG(status.st_mode) else place.stored

    def to_make(self, place: Place) -> str:
        if status_of(place.stored):
            _fail(errno.EEXIST, place.seen)
        return self._new(place)

    def _new(self, place: Place) -> str:
        has_folder = os.path.isdir(os.path.dirname(place.stored))
        return self.mirror.own_entry(place) if has_folder and not place.is_direct else place.stored

    def to_remove(self, place: Place) -> str:
        """Return an entry that may be removed, moved or replaced."""
        status = status_of(place.stored)
        if place.is_direct or status is None:
            return place.stored
        is_real = os.path.lexists(place.seen)
        if is_real:
            with open(self._removed, "ab") as journal:
                journal.write(os.fsencode(place.seen) + b"\0")
        if stat.S_ISDIR(status.st_mode):
            self.mirror.own_tree(place)
        return self.mirror.own_entry(place, complete=is_real)

    def move(self, source: Place, target: Place) -> None:
        contents, status = source.stored, os.lstat(source.stored)
        if source.seen == target.seen:
            return None
        old, new = self.to_remove(source), self.to_remove(target) if status_of(target.stored) else self._new(target)
        try:
            if source.is_direct == target.is_direct:
                return os.replace(old, new)
        except OSError as error:
            if error.errno != errno.EXDEV:  # between our mounts, or under the first version of Landlock
                raise
        draft = os.path.join(os.path.dirname(new), f"{DRAFT}{os.getpid()}-{status.st_ino}")
        if stat.S_ISDIR(status.st_mode):
            shutil.copytree(old, draft, symlinks=source.is_direct or not target.is_direct)
        else:
            shutil.copy2(contents if target.is_direct else old, draft, follow_symlinks=False)
        os.replace(draft, new)
        return shutil.rmtree(old) if stat.S_ISDIR(status.st_mode) else os.unlink(old)

    def link(self, source: Place, target: Place) -> None:
        new = self.to_make(target)
        if not target.is_direct and not self.mirror.is_private(source) and os.path.isfile(source.stored):
            self.mirror.stand_in(source.stored, new)
        else:
            os.link(source.stored, new, follow_symlinks=False)

    def to_enter(self, place: Place) -> str:
        """Return a folder in which relative paths lead to private files."""
        if place.is_direct or not os.path.isdir(place.stored):
            return place.stored
        self.mirror.working_folder = place.seen
        own = self.mirror.own_folder(place.seen)
        if self.layout.prepares:
            self.mirror.prepare(place.seen, PREPARED_ENTRIES)
        return own

    def changes(self) -> Iterator[tuple[str, str]]:
        """Yield each written or removed file's name, and where its contents are. A layer marks one with a device."""
        with contextlib.suppress(FileNotFoundError), open(self._removed, "rb") as journal:
            yield from ((os.fsdecode(name), "") for name in journal.read().split(b"\0")[:-1])
        yield from self.mirror.changes()
        for covered, layer in self.layout.layers.items():
            for folder, _, names in os.walk(layer):
                for own in (os.path.join(folder, name) for name in names):
                    yield covered + own[len(layer) :], own

    def _is_users(self, place: Place) -> bool:
        """Return whether changing a file takes a copy of it."""
        if not place.is_direct:
            return not self.mirror.is_private(place)
        rule = max((each for each in self.layout.direct if is_below(place.seen, each)), key=len, default="")
        return rule in self.layout.layers and not os.path.lexists(self.layout.layers[rule] + place.seen[len(rule) :])

    def _of_descriptor(self, descriptor: int) -> Place:
        stored = os.readlink(f"/proc/self/fd/{descriptor}") if os.path.isdir("/proc/self/fd") else None
        known = self.folders.get(descriptor)
        if known and stored in (None, known.stored):
            return self.mirror.locate(known.seen)
        return (
            self.mirror.locate(stored) if stored and os.path.isabs(stored) else Place(f"/dev/fd/{descriptor}", "", True)
        )


def _fail(number: int, path: Any) -> NoReturn:
    raise OSError(number, os.strerror(number), path)

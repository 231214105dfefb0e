"""What `os.scandir` returns, for a folder in the mirror."""

from __future__ import annotations

import os
from typing import Any, Iterator


class Entry:
    def __init__(self, name: Any, path: Any, seen: str) -> None:
        self.name, self.path, self._seen = name, path, seen

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._seen, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self._seen).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._seen) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._seen) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self._seen)

    def is_junction(self) -> bool:
        return False


class Entries:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Entry]:
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> Entries:
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close

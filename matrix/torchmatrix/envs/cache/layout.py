"""The cache's layout: a folder for each recipe, with its claim, its ready marker and its lease."""

import contextlib
import hashlib
import os
import platform
import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs
from msgspec.structs import replace

from torchmatrix.atomic import write_atomically
from torchmatrix.envs.cache import locks
from torchmatrix.model.columns import Environment, Recipe
from torchmatrix.resources import COMPILED, cache_folder

# Written first and deleted last. Without it a folder is not ours, and is never removed.
_CLAIM = "torchmatrix-environment"
_READY = "ready.json"


class Ready(msgspec.Struct, frozen=True, kw_only=True):
    """Written once torch has run in an environment. Paths are relative to the entry's folder."""

    recipe: Recipe  # without logins
    python: str
    torch_file: str
    packages: dict[str, str]
    size_bytes: int


@dataclass(frozen=True)
class Entry:
    folder: Path

    @property
    def bytecode(self) -> Path:
        return self.folder / "bytecode"

    @property
    def lease_file(self) -> Path:
        return self.folder.parent / ".locks" / self.folder.name

    def is_ours(self) -> bool:
        return not self.folder.is_symlink() and (self.folder / _CLAIM).is_file()

    def ready(self) -> Ready | None:
        """Return the marker, unless the interpreter or torch has gone since it was written."""
        try:
            ready = msgspec.json.decode((self.folder / _READY).read_bytes(), type=Ready)
        except (OSError, msgspec.DecodeError):
            return None
        whole = os.access(self.folder / ready.python, os.X_OK) and (self.folder / ready.torch_file).is_file()
        return ready if whole else None

    def environment(self, ready: Ready) -> Environment:
        return Environment(python=str(self.folder / ready.python), bytecode=str(self.bytecode))

    def last_used(self) -> float:
        try:
            return (self.folder / _READY).stat().st_mtime
        except OSError:
            return 0.0

    def touch(self) -> None:
        with contextlib.suppress(OSError):  # another user's entry in a shared cache still works
            os.utime(self.folder / _READY)

    def claim(self) -> None:
        """Leave an empty folder that is ours."""
        if self.is_ours():
            self.remove()
        with contextlib.suppress(FileNotFoundError):
            self.folder.rmdir()  # left empty by a kill; fails on anyone else's files
        self.folder.mkdir(parents=True)
        (self.folder / _CLAIM).touch()

    def mark_ready(self, ready: Ready) -> None:
        write_atomically(self.folder / _READY, msgspec.json.encode(ready))

    def remove(self) -> None:
        """Remove the entry, in an order that leaves it ours and not ready if that is cut short."""
        (self.folder / _READY).unlink(missing_ok=True)
        for child in self.folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                shutil.rmtree(child)
        shutil.rmtree(self.folder)


class Cache:
    def __init__(self) -> None:
        self.root = cache_folder()
        self.envs = self.root / "envs"
        self.conda = self.root / "micromamba"
        self.compiled = self.root / COMPILED
        self.listings = self.root / "releases"
        self.bytecode = self.root / "bytecode"
        # We clean this cache, so it must not be the user's own, as it would be with our root at ~/.cache.
        theirs = (platformdirs.user_cache_path("uv"), Path(os.environ.get("UV_CACHE_DIR") or os.devnull))
        self.uv = self.root / ("uv-torchmatrix" if self.root / "uv" in theirs else "uv")

    def entry(self, recipe: Recipe) -> Entry:
        # A wheel is the same wherever it lies. A home folder may be shared by unlike machines.
        contents = replace(recipe, origin="") if recipe.digest else recipe
        fields = {name: value for name, value in msgspec.to_builtins(contents).items() if value}
        digest = hashlib.sha256(msgspec.json.encode([fields, platform.machine()], order="sorted")).hexdigest()
        version = re.sub(r"[^\w.]", "-", recipe.torch)[:32]
        return Entry(self.envs / f"{version}-{digest[:12]}")

    def entries(self) -> list[Entry]:
        """Return our own entries, the least recently used first."""
        found = map(Entry, sorted(self.envs.glob("*")))
        return sorted(filter(Entry.is_ours, found), key=Entry.last_used)

    def ready_entries(self) -> list[tuple[Entry, Ready]]:
        return [(entry, ready) for entry in self.entries() if (ready := entry.ready())]

    def changing(self, tell: Callable[[str], None]) -> AbstractContextManager[int]:
        """Return the lock to hold while installing, evicting or cleaning, so that each sees the true free space."""
        waiting = "Waiting for another torchmatrix process that is changing the environments..."
        return locks.exclusive(self.envs / ".locks" / "change", lambda: tell(waiting))

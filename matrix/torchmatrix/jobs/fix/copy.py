"""Holds the private copy of the user's folder in which the edited program runs.

It is laid out as a commit's checkout is: the folder's whole path below a root, with links to all that is not edited.
"""

import contextlib
import itertools
import json
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from torchmatrix.jobs.fix.source.edits import Edit, rendered
from torchmatrix.jobs.fix.source.reading import Source, Uneditable
from torchmatrix.model.cases import Case
from torchmatrix.portable.checkout import CONTENTS, Contents

_MOST_BESIDE = 5000  # entries of a folder above the user's; with more, none is linked


class PrivateCopy:
    def __init__(self, root: Path, top: Path, programs: Sequence[Path]) -> None:
        self.root, self.top = root, top
        self._sources: dict[Path, Source] = {}
        self._written: dict[Source, bytes] = {}
        self._opened: set[Path] = set()
        # Python trusts its bytecode while a file has the same size and the same second.
        self._seconds = itertools.count(int(time.time()))
        self._open(top)
        for path in (each for each in map(Path.resolve, programs) if each.is_relative_to(top) and each.is_file()):
            self._open(path.parent)
            self._own(path).unlink(missing_ok=True)
            shutil.copy(path, self._own(path))
            with contextlib.suppress(Uneditable):  # read now, so that `--apply` notices any later change
                self._sources[path] = Source(path, self.name_of(path))
        self.hold([])

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.top)).as_posix()

    def source(self, case: Case, file: str) -> Source:
        """Return a file that a finding names. Raises Uneditable."""
        path = Path(case.folder).joinpath(file).resolve()
        if not path.is_relative_to(self.top):
            raise Uneditable(f"{file} is outside {self.top}; give the command in a folder that holds it too")
        if path not in self._sources:
            self._sources[path] = Source(path, self.name_of(path))
        return self._sources[path]

    def hold(self, edits: Sequence[Edit], keeps_lines: bool = True) -> None:
        """Make it the program with exactly these edits, for every process that is started from now on."""
        wanted = edited_files(edits, keeps_lines)
        for source in {*wanted, *self._written}:
            if (data := wanted.get(source, source.data)) != self._written.get(source):
                self._open(source.path.parent)
                (own := self._own(source.path)).unlink(missing_ok=True)
                own.write_bytes(data)
                shutil.copymode(source.path, own)
                os.utime(own, (second := next(self._seconds), second))
                self._written[source] = data
        contents = Contents(top=str(self.top), commit="", differing=[each.name for each in wanted], shared=[])
        (self.root / CONTENTS).write_text(json.dumps(contents))

    def _own(self, path: Path) -> Path:
        return Path(f"{self.root}{path}")

    def _open(self, folder: Path) -> None:
        """Make the folders down to this one real, so that nothing is ever written through a link."""
        for each in (each for each in (*reversed(folder.parents), folder) if each not in self._opened):
            self._opened.add(each)
            if (own := self._own(each)).is_symlink():
                own.unlink()
            own.mkdir(exist_ok=True, parents=True)
            with contextlib.suppress(PermissionError):
                entries = [entry for entry in each.iterdir() if entry.name != "__pycache__"]
                for entry in entries if each.is_relative_to(self.top) or len(entries) <= _MOST_BESIDE else ():
                    self._own(entry).symlink_to(entry.readlink() if entry.is_symlink() else entry)


def folder_of(targets: Iterable[Path]) -> Path:
    """Return the folder whose files may be edited, and in which a patch applies."""
    here, files = Path.cwd().resolve(), [path.resolve() for path in targets]
    return here if any(path.is_relative_to(here) for path in files) else files[0].parent


def edited_files(edits: Sequence[Edit], keeps_lines: bool = False) -> Mapping[Source, bytes]:
    sources = sorted({each.source for each in edits}, key=lambda each: each.name)
    return {source: rendered(source, edits, keeps_lines) for source in sources}

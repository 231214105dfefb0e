"""Makes the folder in which a commit's column runs: that commit's files, the benchmarks, and links to the rest.

A checkout repeats the repository's whole path below its root, with links to what lies beside each folder on the way.
So `../data` leads where it always does, and a path without the root is the one that the user knows.
"""

import contextlib
import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from torchmatrix.atomic import draft_of
from torchmatrix.envs.project import git
from torchmatrix.envs.project.manifest import ProjectFiles
from torchmatrix.errors import InputError
from torchmatrix.model.columns import Project
from torchmatrix.portable.checkout import CONTENTS, Contents

_MOST_BESIDE = 5000  # entries of a folder above the repository; with more, none is linked
_BYTECODE = "__pycache__"


class TargetFiles(NamedTuple):
    """The files that a run's targets name, by their part in it."""

    benchmarks: tuple[Path, ...] = ()  # files and folders that are the working tree's in all columns
    programs: tuple[Path, ...] = ()  # they are each commit's, if any has them


class Checkout:
    """Names of files are relative to the top of the repository.

    Beside a commit, the working tree gets one too, since paths of another length and through links take another time.
    """

    def __init__(self, project: Project, targets: TargetFiles) -> None:
        self._folder = Path(project.folder)
        self._top = git.top_of(self._folder)
        self.tree = git.Tree(self._top, project.commit or project.compared[0])
        self._commit = project.commit
        compared, differing = self._compare(project.compared if project.commit and project.compared else ("",))
        # What came later is no part of these commits either, and might hide a module of theirs.
        self._tracked = compared | git.Tree(self._top, "HEAD").files.keys()
        benchmarks = self._inside(targets.benchmarks)
        suites = {name for name in benchmarks if (self._top / name).is_dir()}
        if whole := next(filter(self._holds_project, suites), None):
            raise InputError(f"--vary git: the benchmarks' folder {self._top / whole} holds the project's code too")
        self._own = {name: each for name, each in self.tree.files.items() if suites.isdisjoint(_above(name))}
        self._shared = {
            *(benchmarks - suites),
            *(self._inside(targets.programs) - compared),
            *self._companions(benchmarks, suites),
        }
        if not project.commit:
            self._tracked -= {name for name in differing if (self._top / name).is_symlink()}
            self._shared |= {name for name in differing & self._tracked if (self._top / name).is_file()}
            self._own, differing = {name: each for name, each in self._own.items() if name not in differing}, set()
        self._own = {name: each for name, each in self._own.items() if name not in self._shared}
        self._differing = {name for name in differing - self._shared if suites.isdisjoint(_above(name))}
        self.shared_differing = sorted(differing - self._differing)  # benchmarks that the commits have differently

    def make(self) -> Path:
        """Return the root, with its links brought up to date."""
        untracked = list(self._untracked("", {folder for name in self._known for folder in _above(name)}))
        linked = self._linked_whole(untracked)
        copied = sorted(name for name in self._shared if linked.isdisjoint(_above(name)))
        contents = Contents(top=str(self._top), commit=self._commit, differing=sorted(self._differing), shared=copied)
        digest = hashlib.sha256(ascii([contents, self._own, sorted(self._tracked), sorted(linked)]).encode())
        for name in copied:
            digest.update(hashlib.sha256((self._top / name).read_bytes()).digest())
        root = self.tree.exported.parent / digest.hexdigest()[:20]
        if not root.is_dir():
            with draft_of(root) as draft:
                self._fill(Path(f"{draft}{self._top}"), copied, linked)
                (draft / CONTENTS).write_text(json.dumps(contents))
        self._link(root, [*linked, *(name for name in untracked if linked.isdisjoint(_above(name)))])
        return root

    @property
    def _known(self) -> set[str]:
        return self._tracked | self._shared

    def _compare(self, commits: Iterable[str]) -> tuple[set[str], set[str]]:
        """Return the files that any of the commits has, and those that are not the same in all."""
        files, differing = self.tree.files, set()
        compared = set(files)
        for commit in commits:
            if commit:
                theirs = git.Tree(self._top, commit).files
                differing |= {name for name, _ in files.items() ^ theirs.items()}
            else:
                theirs = dict.fromkeys(git.tracked_now(self._top), "")
                differing |= {name for name in files.keys() | theirs if not self._is_as_working(name)}
            compared |= theirs.keys()
        return compared, differing

    def _is_as_working(self, name: str) -> bool:
        exported, working = self.tree.exported / name, self._top / name
        with contextlib.suppress(OSError):
            if exported.is_symlink():
                return exported.readlink() == working.readlink()
            return filecmp.cmp(exported, working, shallow=False)
        return False

    def _inside(self, paths: Iterable[Path]) -> set[str]:
        real = (path.parent.resolve() / path.name for path in paths if path.exists())
        return {str(path.relative_to(self._top)) for path in real if path.is_relative_to(self._top)}

    def _holds_project(self, name: str) -> bool:
        return any(root.is_relative_to(self._top / name) for root in (self._folder, *ProjectFiles(self._folder).roots))

    def _companions(self, benchmarks: set[str], suites: set[str]) -> Iterator[str]:
        """Yield a suite's files, and what the commit lacks in a benchmark's folder, unless the project is there."""
        files = ProjectFiles(self._folder)
        packages = [root for root in files.roots if root != self._folder]
        packages += [self._folder / canonicalize_name(files.name).replace("-", "_")] if files.name else []
        homes = {os.path.dirname(name) for name in benchmarks - suites}
        homes = {home for home in homes if not any(map((self._top / home).is_relative_to, packages))}
        folders = suites | {home for home in homes if not self._holds_project(home)}
        lacking = (name for name in self._tracked - self._own.keys() if not folders.isdisjoint(_above(name)))
        yield from (name for name in lacking if (self._top / name).is_file())
        yield from self._inside(file for suite in suites for file in (self._top / suite).rglob("*.py"))

    def _untracked(self, folder: str, tracked_folders: set[str]) -> Iterator[str]:
        """Yield the working tree's entries that git does not track. A folder without a tracked file is one entry."""
        for name in (os.path.join(folder, each) for each in os.listdir(self._top / folder) if each != _BYTECODE):
            if name in tracked_folders:
                yield from self._untracked(name, tracked_folders) if (self._top / name).is_dir() else ()
            elif name not in self._tracked and name not in self._shared:
                yield name

    def _linked_whole(self, untracked: Iterable[str]) -> set[str]:
        """Return the folders of data whose tracked files, such as a `.gitkeep`, are the same everywhere.

        One link then stands for a million, and a walk that follows no links still finds the data.
        """
        folders = {folder for name in untracked for folder in _above(name) if folder}
        folders -= {folder for name in self._known if name.endswith(".py") for folder in _above(name)}
        for name in self._known:
            if not folders.isdisjoint(_above(name)) and (name in self._differing or not self._is_as_working(name)):
                folders -= set(_above(name))
        return {folder for folder in folders if folders.isdisjoint(_above(folder))}

    def _fill(self, top: Path, copied: list[str], linked: set[str]) -> None:
        for folder in (str(self._folder.relative_to(self._top)), *map(os.path.dirname, copied)):
            (top / folder).mkdir(parents=True, exist_ok=True)
        for name in copied:
            shutil.copy(self._top / name, top / name)
        for name in (name for name in self._own if linked.isdisjoint(_above(name))):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(top / name):
                try:
                    os.link(self.tree.exported / name, top / name, follow_symlinks=False)
                except OSError:  # some file systems have no hard links
                    shutil.copy(self.tree.exported / name, top / name, follow_symlinks=False)

    def _link(self, root: Path, untracked: list[str]) -> None:
        """Link to what git does not track, in and around the repository, and drop the links to what has gone."""
        wanted = {self._top / name for name in untracked}
        for folder in self._top.parents:
            with contextlib.suppress(OSError):
                wanted |= set(beside if len(beside := list(folder.iterdir())) <= _MOST_BESIDE else ())
        own = {self._top / name for name in self._own}
        for parent, folders, names in os.walk(root):
            for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *names))):
                real = Path(os.sep, link.relative_to(root))
                if real not in own and (real not in wanted or link.readlink() != _target(real)):
                    link.unlink(missing_ok=True)
        for real in wanted:
            link = Path(f"{root}{real}")
            if link.parent.resolve() == link.parent:  # never through a link, which would lead to the user's files
                with contextlib.suppress(FileExistsError, NotADirectoryError):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(_target(real))


def _target(real: Path) -> Path:
    """Return what a link in the checkout holds. A relative link of the user's then leads to the commit's file."""
    return real.readlink() if real.is_symlink() else real


def _above(name: str) -> list[str]:
    """Return the folders that hold a name, from the top, which is the empty name."""
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]

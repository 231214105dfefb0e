"""Reads commits out of the user's repository, and never changes it."""

import hashlib
import os
import subprocess
from functools import cached_property
from pathlib import Path

from torchmatrix.atomic import draft_of
from torchmatrix.errors import InputError
from torchmatrix.resources import cache_folder

_SUBMODULE = "160000"  # its mode in a tree
# An export takes every file, and neither runs the user's hooks nor leaves anything in their repository.
_PLAINLY = ("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false", "core.hooksPath=/dev/null")


class Tree:
    """A commit's files, with those of its submodules. Paths are relative to the top of the repository."""

    def __init__(self, top: Path, commit: str) -> None:
        self.top, self.commit = top, commit
        self.files: dict[str, str] = {}  # each one's mode and object
        self.unfetched: list[str] = []  # submodules whose commit is not on this machine
        self._parts: list[tuple[Path, str, str]] = []  # each repository, with its commit and its place
        self._add(top, commit, "")

    @cached_property
    def exported(self) -> Path:
        """A folder with the files as `git checkout` writes them. It is made once, in the cache."""
        copy = cache_folder() / "projects" / hashlib.sha256(ascii(self.files).encode()).hexdigest()[:20]
        if not copy.is_dir():
            with draft_of(copy) as draft:
                for number, (repository, commit, place) in enumerate(self._parts):
                    (folder := draft / place).mkdir(parents=True, exist_ok=True)
                    options = [f"--work-tree={folder}", *(word for each in _PLAINLY for word in ("-c", each))]
                    for command in (("read-tree", "--no-recurse-submodules", commit), ("checkout-index", "--all")):
                        _git(repository, *options, *command, GIT_INDEX_FILE=f"{draft.parent}/index{number}")
        return copy.resolve()

    def locate(self, path: Path) -> Path:
        """Return where a path of the working tree is exported, or the path itself if the commit has none such."""
        exported = self.exported / path.relative_to(self.top) if path.is_relative_to(self.top) else path
        return exported if exported.exists() else path

    def _add(self, repository: Path, commit: str, place: str) -> None:
        self._parts.append((repository, commit, place))
        for entry in _git(repository, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]:
            details, _, name = entry.partition("\t")
            mode, _, target = details.split()
            if mode != _SUBMODULE:
                self.files[place + name] = f"{mode} {target}"
            elif (repository / name / ".git").exists() and _or_nothing(repository / name, "cat-file", "-t", target):
                self._add(repository / name, target, f"{place}{name}/")
            else:
                self.unfetched.append(place + name)


def top_of(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))


def resolve(folder: Path, ref: str) -> str:
    try:
        return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except InputError as error:
        raise InputError(f"--vary git: {ref!r} is no commit of {folder} ({error})") from None


def tracked_now(top: Path) -> list[str]:
    return _git(top, "ls-files", "-z", "--recurse-submodules").split("\0")[:-1]


def contents(file: Path, ref: str) -> str:
    """Return a file's text at a ref, or nothing if it is not there."""
    return _or_nothing(file.absolute().parent, "cat-file", "blob", "--end-of-options", f"{ref}:./{file.name}")


def latest_tag(folder: Path, commit: str) -> str:
    return _or_nothing(folder, "describe", "--tags", "--abbrev=0", commit or "HEAD").strip()


def _or_nothing(folder: Path, *arguments: str) -> str:
    try:
        return _git(folder, *arguments)
    except InputError:
        return ""


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=os.environ | variables)
    except OSError as error:
        raise InputError(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        raise InputError(os.fsdecode(done.stderr).strip().removeprefix("fatal: ").partition("\n")[0])
    return os.fsdecode(done.stdout)

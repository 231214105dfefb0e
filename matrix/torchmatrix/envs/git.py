"""Reads commits out of the user's repository, and never changes it."""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from torchmatrix.errors import InputError
from torchmatrix.resources import cache_folder


def resolve(folder: Path, ref: str) -> str:
    try:
        return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except InputError as error:
        raise InputError(f"--vary git: {ref!r} is no commit of {folder} ({error})") from None


def exported(folder: Path, commit: str) -> Path:
    """Return a copy of the folder as it is in a commit. It is made once, in the cache."""
    top, _, inside = _git(folder, "rev-parse", "--show-toplevel", "--show-prefix").decode().partition("\n")
    try:
        tree = _git(folder, "rev-parse", "--verify", f"{commit}:{inside.strip()}").decode().strip()
    except InputError:
        raise InputError(f"--vary git: commit {commit[:10]} has no folder {inside.strip()}") from None
    copy = cache_folder() / "projects" / tree[:20]
    if not copy.is_dir():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent) as draft:
            with tarfile.open(fileobj=io.BytesIO(_git(Path(top), "archive", tree))) as archive:
                archive.extractall(Path(draft, "tree"), filter="tar")
            if not copy.is_dir():  # another run may have been quicker
                Path(draft, "tree").rename(copy)
    return copy.resolve()


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InputError(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").partition("\n")[0])
    return done.stdout

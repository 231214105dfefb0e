"""Builds one environment through nox, and marks it ready only once the torch that was asked for has run in it."""

import contextlib
import errno
import hashlib
import json
import os
import subprocess
import sys
from collections import deque
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_version

from torchmatrix import signals
from torchmatrix.envs.build import faults
from torchmatrix.envs.build.order import ANSWER, Order, installer_variables, write_order
from torchmatrix.envs.cache import downloads, sizes
from torchmatrix.envs.cache.layout import Cache, Entry, Ready
from torchmatrix.envs.index.settings import Indexes
from torchmatrix.errors import BuildError
from torchmatrix.model.columns import Recipe
from torchmatrix.privacy import scrub

# The cause of a failure is at the end of the output, so that is the part kept: at most a megabyte.
_KEPT_LINES = 1000
_LONGEST_LINE = 1000


class _Answer(msgspec.Struct):
    """What probe.py found."""

    python: str
    python_version: str
    torch_file: str
    torch_version: str
    packages: dict[str, str]


class Builder:
    """The caller holds `cache.changing`, whose descriptor is `lock`, and a lease on the entry."""

    def __init__(self, cache: Cache, indexes: Indexes, torch_index: str | None, lock: int, log: Path) -> None:
        self._cache = cache
        self._indexes = indexes
        self._torch_index = torch_index
        self._lock = lock
        self._log = log

    def build(self, entry: Entry, recipe: Recipe) -> Ready:
        """Build an environment, and mark it ready.

        Raises BuildError with the cause alone; the caller says whose it is.
        """
        try:
            _check_wheel(recipe)
            output = self._attempt(entry, recipe)
            if output and faults.reached_probe(output) and (damaged := downloads.damaged_packages(entry.folder)):
                downloads.forget(self._cache, damaged)
                output = self._attempt(entry, recipe)
            if output:
                raise BuildError(faults.explain(output, recipe))
            downloads.drop_conda_archives(self._cache)
            ready = _verified(entry, recipe)
            entry.mark_ready(ready)
        except BaseException as error:
            with contextlib.suppress(OSError):  # it has no marker, so the next build or prune removes it
                if entry.is_ours():
                    entry.remove()
                # Downloads are otherwise kept for the next try, but the run itself needs room to write.
                if faults.DISK_FULL in (str(error), isinstance(error, OSError) and cause_of(error)):
                    downloads.sweep(self._cache)
            raise
        return ready

    def _attempt(self, entry: Entry, recipe: Recipe) -> str | None:
        """Return the output, if it failed."""
        entry.claim()
        variables = installer_variables(self._cache, recipe, self._indexes, self._torch_index)
        status, output = self._run_nox(write_order(entry, recipe, self._indexes), variables)
        append_to_log(self._log, output)
        return None if status == 0 else f"{output}\nnox > ended with status {status}"

    def _run_nox(self, order: Order, variables: dict[str, str]) -> tuple[int, str]:
        noxfile = str(Path(__file__).with_name("noxfile.py"))
        # -B: nothing is written beside the noxfile, which may lie in site-packages.
        command = [sys.executable, "-B", "-m", "nox", "-f", noxfile, "--envdir", order["folder"]]
        command += ["--error-on-missing-interpreters", "--non-interactive", "--no-color"]
        lifeline, held_end = os.pipe()
        with (
            open(lifeline, "rb"),
            open(held_end, "wb"),
            subprocess.Popen(
                command,
                cwd=order["folder"],
                env=variables
                | {"TORCHMATRIX_ORDER": json.dumps({**order, "lifeline": lifeline, "signals": signals.__file__})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(lifeline, self._lock),
                start_new_session=True,
                encoding="utf-8",
                errors="replace",
            ) as nox,
        ):
            installer = signals.identify(nox.pid)
            try:
                lines = deque(nox.stdout or (), maxlen=_KEPT_LINES)
            except BaseException:
                signals.kill_tree(installer)
                nox.wait()
                raise
        # Scrubbed before it is cut, since half an address is no longer known for one.
        return nox.returncode, "\n".join(line[:_LONGEST_LINE] for line in scrub("".join(lines)).splitlines())


def append_to_log(log: Path, text: str) -> None:
    with contextlib.suppress(OSError):  # on a full disk the error must still reach the user
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            print(text, file=file)


def cause_of(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return faults.DISK_FULL
    return f"cannot use {error.filename or 'the cache'}: {error.strerror}. Fix that, or set TORCHMATRIX_CACHE."


def _check_wheel(recipe: Recipe) -> None:
    """Refuse a local wheel that has changed since the run was planned.

    The digest names the environment, so it must be that of the file that is installed.
    """
    if recipe.source != "wheel":
        return
    wheel = Path(recipe.origin).expanduser()
    if wheel.is_file():
        with wheel.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == recipe.digest:
                return
    raise BuildError(f"{wheel} has changed or gone since this run was planned. Start a new run.")


def _verified(entry: Entry, recipe: Recipe) -> Ready:
    try:
        answer = msgspec.json.decode((entry.folder / ANSWER).read_bytes(), type=_Answer)
    except (FileNotFoundError, msgspec.DecodeError):
        raise BuildError("it was installed, but importing it ended the process.") from None
    folder = entry.folder.resolve()
    if not Path(answer.torch_file).is_relative_to(folder):
        raise BuildError(
            f"it imported another torch, from {answer.torch_file}. Remove the package that adds that path."
        )
    if not _is_as_asked(answer, recipe):
        got = (
            f"{answer.packages.get('torch')}, calling itself {answer.torch_version}, on Python {answer.python_version}"
        )
        raise BuildError(f"the installer gave torch {got}. Check your index settings and extra packages.")
    python = Path(answer.python)
    return Ready(
        recipe=replace(
            recipe,
            requirements=tuple(map(scrub, recipe.requirements)),
            indexes=tuple(replace(index, url=scrub(index.url)) for index in recipe.indexes),
            pip=replace(recipe.pip, links=tuple(map(scrub, recipe.pip.links))) if recipe.pip else None,
        ),
        # nox renames the folder when the path is long.
        python=str((python.parent.resolve() / python.name).relative_to(folder)),
        torch_file=str(Path(answer.torch_file).relative_to(folder)),
        packages=answer.packages,
        size_bytes=sizes.bytes_under(folder),
    )


def _is_as_asked(answer: _Answer, recipe: Recipe) -> bool:
    """Return whether the installed torch and Python are those of the recipe.

    A default wheel of 2.4.0 calls itself 2.4.0+cu121, and conda-forge's 2.4.0.post101.
    """
    numbers = {".".join(version.partition("+")[0].split(".")[:3]) for version in (answer.torch_version, recipe.torch)}
    installed = canonicalize_version(answer.packages.get("torch", ""))
    exact = recipe.source == "conda" or installed == canonicalize_version(recipe.torch)
    return exact and len(numbers) == 1 and answer.python_version == recipe.python

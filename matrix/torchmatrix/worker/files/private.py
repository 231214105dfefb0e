"""Starts a process from the user's files as they are, and tells what it changed in its own view of them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from typing import Iterator

from torchmatrix.portable.messages import Protection
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.files import allowed, hooks, landlock, mounts, overlay, seccomp
from torchmatrix.worker.files.paths import is_below, is_below_any
from torchmatrix.worker.files.view import Layout, View
from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse

KEPT_BYTES = 100_000_000
MOST_LISTED = 200


def make_private(protection: Protection, runs_program: bool) -> Layout | None:
    """Refuse this process all other writes, and return its view. Raises Misuse where nothing can refuse them."""
    here, scratch = os.getcwd(), os.path.realpath(os.environ[SCRATCH])
    ours = [scratch, *filter(None, [sys.pycache_prefix]), *allowed.DEVICES]
    writable = [os.path.realpath(path) for path in (*ours, *protection["writable"]) if os.path.exists(path)]
    if protection["is_built_in"]:
        _use_temporary_folder(scratch)
        with contextlib.suppress(OSError):
            landlock.allow_only(writable)
        return None
    writable += allowed.download_caches()
    covered, refusals = overlay.Covered({}, []), []
    try:
        covered = overlay.cover(writable, scratch)
        mounts.allow_only(writable, covered.layers)
    except OSError as refusal:
        refusals.append(refusal.strerror or str(refusal))
    try:
        landlock.allow_only([*writable, *covered.layers])
        if refusals:
            seccomp.close_gaps(refuse_truncating=landlock.version() < landlock.REFUSES_TRUNCATING)
    except OSError as refusal:
        refusals.append(str(refusal))
    if len(refusals) > 1 and not is_below_any(here, writable):
        raise Misuse(
            f"it was not started, as this machine cannot refuse its writes ({'; '.join(refusals)}). "
            "Run it from a copy of the folder with --in-place"
        )
    direct = {**dict.fromkeys(covered.bare, False), **dict.fromkeys([*covered.layers, *writable], True)}
    if not is_below_any(allowed.SHARED_MEMORY, set(writable) - set(allowed.DEVICES)):
        direct[allowed.SHARED_MEMORY] = False
    if (checkout := project.checkout()) and is_below_any(checkout[0], writable):
        direct[checkout[0]] = False  # later runs use it too
    view = View(Layout(scratch, direct, covered.layers, prepares=runs_program))
    os.chdir(view.to_enter(view.place(_folder_to_run_in(here))))
    if not (temporary := view.place(tempfile.gettempdir())).is_direct:
        # The mirror's path has the temporary folder's twice, which leaves no room for the name of a loader's socket.
        os.symlink(view.mirror.own_folder(temporary.seen), short := os.path.join(scratch, "tmp"))
        _use_temporary_folder(short)
    hooks.view = view
    return view.layout


def _folder_to_run_in(here: str) -> str:
    if not os.path.isdir(own := project.in_checkout(here)):
        raise Misuse(f"this column's commit has no folder {here}; give the command in one that it has")
    return own


def _use_temporary_folder(folder: str) -> None:
    os.environ["TMPDIR"] = tempfile.tempdir = folder  # not a patch


def written(here: str) -> list[str]:
    """Return the files that were written, changed or removed, by their paths from a folder, without temporary ones."""
    with _real_functions():
        folder = hooks.view.place(tempfile.gettempdir()).seen if hooks.view else ""
    temporary = re.compile(re.escape(os.path.join(folder, tempfile.gettempprefix())) + r"\w{8}(/|$)")
    return sorted({name for name, _ in _changes(here) if not temporary.match(name)})[:MOST_LISTED]


def contents(here: str) -> dict[str, str]:
    """Return where the contents of each written file are, by its path from a folder."""
    with _real_functions():
        return {name: own for name, own in _changes(here) if _is_plain(own)}


def keep(here: str, folder: str) -> None:
    """Copy the files that were written below one folder to another, the smallest first, as far as they fit."""
    with _real_functions():
        files = [(os.path.getsize(own), name, own) for name, own in _changes(here) if _is_plain(own)]
        room = KEPT_BYTES
        for size, name, own in sorted(each for each in files if not os.path.isabs(each[1]))[:MOST_LISTED]:
            if (room := room - size) >= 0:
                with contextlib.suppress(OSError):
                    os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
                    shutil.copyfile(own, os.path.join(folder, name))


def _changes(here: str) -> list[tuple[str, str]]:
    with _real_functions():
        found = [(project.in_working_tree(name), own) for name, own in hooks.view.changes()] if hooks.view else []
    here = project.in_working_tree(here)
    return [(os.path.relpath(name, here) if is_below(name, here) else name, own) for name, own in found]


@contextlib.contextmanager
def _real_functions() -> Iterator[None]:
    was_inside, hooks.state.is_inside = hooks.state.is_inside, True
    try:
        yield
    finally:
        hooks.state.is_inside = was_inside


def _is_plain(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)

"""Reads the files that a program has written, once it has ended or is stopped."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import pathlib
import re
import sys
import tempfile
import warnings
from typing import Any

from torchmatrix.portable.compared import HEARTBEAT
from torchmatrix.portable.names import SCRATCH
from torchmatrix.portable.written import Contents
from torchmatrix.worker import events
from torchmatrix.worker.files import hooks, private
from torchmatrix.worker.files.paths import is_below, is_below_any
from torchmatrix.worker.outputs import formats
from torchmatrix.worker.outputs.company import Company
from torchmatrix.worker.outputs.surroundings import Descriptions, masker
from torchmatrix.worker.process import project
from torchmatrix.worker.process.failures import outwards, place_of
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST_FILES = 2000
_WRITES = os.O_WRONLY | os.O_RDWR
_CACHES = re.compile(r"(^|/)(__pycache__|torchinductor_\w+|torch_compile_debug|wandb|\.(cache|config|triton|nv|git))/")
_COMPILERS = ("torch._inductor", "torch._dynamo", "torch.utils.cpp_extension", "triton", "filelock", "tempfile")


class Watcher(BaseWatcher):
    """Its option is `shared`: the folders that are really written, and so by both columns."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._folder, self._is_reading, self._company = os.getcwd(), False, Company()
        self._writers: dict[str, Contents] = {}  # by path, as the program or the system names it
        self._before: dict[str, int | None] = {}
        self._descriptions = Descriptions()
        events.FILE_SAVED.subscribe(self._on_saved, needed_by=())
        sys.addaudithook(self._on_audit)

    def read(self) -> dict[str, Contents]:
        self._is_reading = True
        if self._writers:
            _flush_files()
        own = {name: path for name, path in private.contents(self._folder).items() if self._is_result(name)}
        shared = [path for path in self._writers if is_below_any(path, self.options["shared"]) and self._is_new(path)]
        found = {name: Contents() for path in shared if self._is_result(name := self._name(path))}
        writers = {self._name(path): writer for path, writer in self._writers.items()}
        in_lines = masker()

        def mask(text: str) -> str:
            return in_lines(self._descriptions.left_out(text))

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for count, (name, path) in enumerate(sorted(own.items())):
                found[name] = formats.read(path, mask, self._beat) if count < _MOST_FILES else Contents()
        return {
            name: {**each, **writers.get(name, Contents()), "is_ordered": self._company.is_alone}
            for name, each in found.items()
        }

    def _on_audit(self, event: str, given: Any) -> None:
        if event == "open" and isinstance(given[2], int) and given[2] & _WRITES:
            self._note(given[0])
        elif event == "os.rename":
            self._note(given[1])

    def _on_saved(self, call: events.Call) -> events.Listening:
        self._note(
            call.arguments[1] if len(call.arguments) > 1 else call.options.get("f", call.options.get("filename"))
        )
        yield

    def _note(self, path: Any) -> None:
        if self._is_reading or not isinstance(path, (str, bytes, os.PathLike)):
            return
        path, frame = os.path.abspath(os.fsdecode(path)), sys._getframe()
        if is_below(path, self.around.task["exchange"]):
            return
        if not any(str(each.f_globals.get("__name__")).startswith(_COMPILERS) for each, _, _ in outwards(frame)):
            file, line, _ = place_of(frame) or ("", 0, "")
            self._before.setdefault(path, _version(path))
            self._writers[path] = Contents(file=file, line=line, at_s=self.around.now_s())

    def _name(self, path: str) -> str:
        path, here = (
            project.in_working_tree(hooks.view.mirror.seen(each) if hooks.view else each)
            for each in (path, self._folder)
        )
        return os.path.relpath(path, here) if is_below(path, here) else path

    def _is_new(self, path: str) -> bool:
        """Return whether a file has changed since it was first opened for writing."""
        return os.path.isfile(path) and _version(path) != self._before[path]

    def _is_result(self, name: str) -> bool:
        """Return whether a file is neither a cache nor temporary."""
        is_temporary = re.search(rf"(^|/)({tempfile.gettempprefix()}|pymp-)\w{{8}}(\.\w+)?(/|$)", name)
        return not (is_temporary or _CACHES.search(name) or is_below_any(name, [os.environ[SCRATCH], "/dev", "/proc"]))

    def _beat(self) -> None:
        pathlib.Path(self.around.task["exchange"], HEARTBEAT).touch()


def _version(path: str) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return os.stat(path).st_mtime_ns
    return None


def _flush_files() -> None:
    """Write out what is buffered in the files that are still open, as Python's exit would."""
    for each in gc.get_objects():
        if issubclass(type(each), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                each.flush()

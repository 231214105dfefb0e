"""Passes the view's paths to compiled code and to child programs, which do not open files through Python."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable
from urllib.parse import quote, unquote

from torchmatrix.worker import patches
from torchmatrix.worker.files.hooks import Hook, Redirect, outside
from torchmatrix.worker.files.view import TooLarge, View
from torchmatrix.worker.process import commit

# Takes the view, a path, and the call's arguments by place and by name. Returns the path to use.
Use = Callable[[View, str, dict], str]  # type: ignore[type-arg]


def _reads(view: View, path: str, given: dict[Any, Any]) -> str:
    return view.place(path).stored


def _replaces(view: View, path: str, given: dict[Any, Any]) -> str:
    return view.to_write(view.place(path), keeps_contents=False)


def _updates(view: View, path: str, given: dict[Any, Any]) -> str:
    return view.to_write(view.place(path))


def _by_mode(view: View, path: str, given: dict[Any, Any]) -> str:
    mode = str(given.get("mode", given.get(2)) or "r")
    return (_reads if mode in ("r", "rb") else _replaces if mode[0] == "w" else _updates)(view, path, given)


def _if_shared(view: View, path: str, given: dict[Any, Any]) -> str:
    return (_updates if given.get("shared", given.get(1)) else _reads)(view, path, given)


# Each function, the path's position and name among its arguments, and what it does with the file.
_NATIVES: dict[str, tuple[int, str, Use]] = {
    "torch:_C.PyTorchFileWriter.__init__": (1, "", _replaces),
    "torch:_C.PyTorchFileReader.__init__": (1, "", _reads),
    "torch:_C.ScriptModule.save": (1, "filename", _replaces),
    "torch:_C.ScriptFunction.save": (1, "filename", _replaces),
    "torch:_C.import_ir_module": (1, "", _reads),
    "torch:_C._autograd._ProfilerResult.save": (1, "", _replaces),
    "torch:_C._distributed_c10d.FileStore.__init__": (1, "file_name", _updates),
    "torch:UntypedStorage.from_file": (0, "filename", _if_shared),
    "safetensors:serialize_file": (1, "filename", _replaces),
    "safetensors:safe_open": (0, "filename", _reads),
    "tokenizers:Tokenizer.save": (1, "path", _replaces),
    "tokenizers:Tokenizer.from_file": (0, "path", _reads),
    "h5py:File.__init__": (1, "name", _by_mode),
    "soundfile:SoundFile.__init__": (1, "file", _by_mode),
    "cv2:imwrite": (0, "filename", _replaces),
    "cv2:imread": (0, "filename", _reads),
}


def install() -> None:
    for path, (position, name, use) in _NATIVES.items():
        _replace(path, _redirect(position, name, use), is_method=path.endswith((".__init__", ".save")))
    _replace("sqlite3.dbapi2:connect", _connect)
    _replace("subprocess:Popen.__init__", _start_program, is_method=True)


def _redirect(position: int, name: str, use: Use) -> Redirect:
    def redirect(view: View, real: Any, /, *arguments: Any, **options: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(arguments)), **options}
        key = position if position in given else name
        if isinstance(given.get(key), (str, os.PathLike)):
            given[key] = use(view, os.fspath(given[key]), given)
            commit.note_path(given[key])
        return outside(real, *(given.pop(place) for place in range(len(arguments))), **given)

    return redirect


def _replace(path: str, redirect: Redirect, is_method: bool = False) -> None:
    def make(real: Any) -> Any:
        return functools.partialmethod(Hook(real, redirect)) if is_method else Hook(real, redirect)

    patches.replace(path, make, needed_by=())


def _connect(view: View, real: Any, database: Any, *arguments: Any, **options: Any) -> Any:
    """Open a private copy of an SQLite database, or a large one read-only."""
    text = os.fsdecode(database)
    path, _, query = text[len("file:") :].partition("?") if text.startswith("file:") else (quote(text), "", "")
    if path and unquote(path) != ":memory:" and "mode=memory" not in query:
        place = view.place(unquote(path[len("//") :] if path.startswith("///") else path))
        try:
            stored = place.stored if "mode=ro" in query else view.to_write(place)
            for log in (view.place(place.seen + ending) for ending in ("-wal", "-journal")):
                if stored != place.stored and os.path.exists(log.stored):
                    view.to_write(log)
        except TooLarge:
            stored, query = place.stored, "mode=ro"
            status = os.stat(stored)
            view.unchangeable[status.st_dev, status.st_ino] = place.seen
        database, options["uri"] = f"file:{quote(stored)}?{query}", True
    return outside(real, database, *arguments, **options)


def _start_program(view: View, real: Any, process: Any, args: Any, *arguments: Any, **options: Any) -> Any:
    """Start a child in the view of its folder, with the view's paths in place of absolute ones."""
    if options.get("cwd") is not None:
        options["cwd"] = view.to_enter(view.place(options["cwd"]))
    if isinstance(args, (list, tuple)) and not options.get("shell"):
        args = [_for_program(view, each) for each in args]
    commit.note_command(args)
    return outside(real, process, args, *arguments, **options)


def _for_program(view: View, argument: Any) -> Any:
    """Return the private file that an argument names. One that is missing from a folder is most likely an output."""
    if isinstance(argument, (str, os.PathLike)) and os.path.isabs(argument) and os.path.dirname(argument) != os.sep:
        with contextlib.suppress(OSError, ValueError):
            place = view.place(argument)
            if not place.is_direct and os.path.isdir(os.path.dirname(place.stored)):
                if not os.path.lexists(place.stored):
                    return view.to_make(place)
                return place.stored if view.mirror.is_private(place) and os.path.isfile(place.stored) else argument
    return argument

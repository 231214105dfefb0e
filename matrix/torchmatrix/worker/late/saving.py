"""Notes what a program saves with torch, whose state each part of it is, and which files it looks for or loads."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import os
import sys
import zlib
from typing import Any, Iterator, NamedTuple

from torchmatrix.worker import events, patches
from torchmatrix.worker.process.failures import is_library, outwards, place_of

SAVES = {
    "pickle": events.Source("torch:save", optional=True),
    "script": events.Source(
        "torch.jit._script:RecursiveScriptModule.save", "torch.jit._script:ScriptModule.save", optional=True
    ),
    "export": events.Source("torch.export:save", optional=True),
}
_LOAD = events.Source("torch:load", "torch.jit:load", "torch.export:load", optional=True)
_WITH_OWN_STATE = ("ReduceLROnPlateau", "LambdaLR", "MultiplicativeLR", "SequentialLR", "ChainedScheduler", "CyclicLR")
_STATE = events.Source(
    "torch:nn.Module.state_dict",
    "torch:optim.Optimizer.state_dict",
    "torch.optim.lr_scheduler:LRScheduler.state_dict",
    "torch.optim.lr_scheduler:_LRScheduler.state_dict",
    *(f"torch.optim.lr_scheduler:{each}.state_dict" for each in _WITH_OWN_STATE),
    optional=True,
)
_END_BYTES = 1 << 16
_MOST_STATES, _MOST_MODELS, _MOST_SOUGHT, _DEEPEST = 16, 8, 1000, 3


class Saved(NamedTuple):
    kind: str
    file: str
    line: int
    owners: dict[Any, Any]  # the model, optimizer or scheduler of each state in it, by its keys
    inputs: list[Any]  # on which a model in it may be called


class Saving:
    """Files are known by their contents, since many are written to a buffer first, or renamed afterwards."""

    def __init__(self) -> None:
        self.saved: dict[tuple[int, int], Saved] = {}
        self.loaded: dict[str, dict[str, Any]] = {}  # the options, by path
        self.sought: set[str] = set()  # the paths that the user's code asked for before anything was saved
        self._states: collections.deque[tuple[Any, Any]] = collections.deque(maxlen=_MOST_STATES)
        self._inputs: dict[int, Any] = {}  # of the latest models
        self._depth = 0
        for kind, source in SAVES.items():
            source.subscribe(functools.partial(self._on_save, kind), needed_by=())
        _LOAD.subscribe(self._on_load, needed_by=())
        _STATE.subscribe(self._on_state, needed_by=())
        for name in ("stat", "listdir", "scandir"):
            patches.replace_on(os, name, patches.around(self._seeking), needed_by=())

    def end(self) -> None:
        """Note nothing more, since the program has ended."""
        self._depth += 1

    def note_model(self, call: events.Call) -> None:
        if call.arguments:
            self._inputs.pop(id(call.arguments[0]), None)
            self._inputs[id(call.arguments[0])] = call.arguments[1:], call.options
            if len(self._inputs) > _MOST_MODELS:
                del self._inputs[next(iter(self._inputs))]

    def inputs_of(self, model: Any) -> list[Any]:
        """Return a model's latest inputs. Those of others stand in, as for a traced copy or one that was wrapped."""
        own = self._inputs.get(id(model))
        return [own] if own else list(reversed(self._inputs.values()))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _on_save(self, kind: str, call: events.Call) -> events.Listening:
        if self._depth:
            return
        with self._nested():
            yield
        given = [*call.arguments, *call.options.values()]
        with contextlib.suppress(Exception):  # a stream that cannot be read back
            file, line, _ = place_of(sys._getframe()) or ("", 0, "")
            owners = {keys: owner for keys, part in parts(given[0]) for state, owner in self._states if state is part}
            example = [each] if (each := kind == "export" and given[0].example_inputs) else []
            found = Saved(kind, file, line, owners, example or self.inputs_of(given[0]))
            self.saved[fingerprint(call.options.get("f", given[1]))] = found
        self._states.clear()

    def _on_state(self, call: events.Call) -> events.Listening:
        if not self._depth:
            with self._nested():
                yield
            self._states.append((call.result, call.arguments[0]))

    def _on_load(self, call: events.Call) -> events.Listening:
        if self._depth:
            return
        source = call.arguments[0] if call.arguments else call.options.get("f")
        if isinstance(
            path := source if isinstance(source, os.PathLike) else getattr(source, "name", source), (str, os.PathLike)
        ):
            self.loaded[os.path.abspath(path)] = {k: v for k, v in call.options.items() if k == "weights_only"}
            self.sought.update([os.path.abspath(path)] * (not self.saved))
        with self._nested():
            yield

    def _seeking(self, real: Any, *arguments: Any, **options: Any) -> Any:
        path = arguments[0] if arguments else "."
        if not self.saved and isinstance(path, (str, os.PathLike)) and len(self.sought) < _MOST_SOUGHT and _user_asks():
            self.sought.add(os.path.abspath(path))
        return real(*arguments, **options)


def _user_asks() -> bool:
    """Return whether the user's code looks for a file, with no more than `os.path`, `pathlib` or `glob` between."""
    for frame, file, _ in outwards(sys._getframe(2)):
        if not is_library(file):
            return True
        module = frame.f_globals.get("__name__", "").partition(".")[0]
        if module not in ("genericpath", "pathlib", "glob", "torchmatrix") or frame.f_code.co_name == "mkdir":
            return False
    return False


def parts(whole: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield something that was saved, and the containers and objects inside it, each with the keys that lead to it."""
    yield keys, whole
    if len(keys) < _DEEPEST and isinstance(whole, (dict, list, tuple)) and len(whole) < 100:
        for key, part in whole.items() if isinstance(whole, dict) else enumerate(whole):
            if isinstance(key, (str, int)):
                yield from parts(part, (*keys, key))


def fingerprint(target: Any) -> tuple[int, int]:
    """Return the size of a file or a buffer, and a checksum of its end, where an archive has those of its members."""
    if isinstance(target, io.BytesIO):
        with target.getbuffer() as buffer:
            return len(buffer), zlib.crc32(buffer[-_END_BYTES:])
    if hasattr(target, "flush"):
        target.flush()
        target = target.name
    with open(os.fspath(target), "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _END_BYTES))
        return size, zlib.crc32(file.read())

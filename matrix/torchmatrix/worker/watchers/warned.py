"""Notes each warning once, with the user's line that led to it."""

from __future__ import annotations

import itertools
import sys
import warnings
from types import FrameType
from typing import Any

from torchmatrix.worker import events
from torchmatrix.worker.process.failures import is_library, is_ours, outwards, place_of
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST = 200
_LONGEST = 1500
_HIDDEN_BY_DEFAULT = (DeprecationWarning, PendingDeprecationWarning)


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._seen: dict[tuple[str, str, str, int], float] = {}
        # Python hides deprecations outside `__main__`. Filters of the program's own come later, and still win.
        self._before = warnings.catch_warnings()
        self._before.__enter__()
        for category in _HIDDEN_BY_DEFAULT:
            warnings.simplefilter("default", category)
        events.WARNING.subscribe(self._on_warning, needed_by=["failure"])

    def forked(self) -> None:
        self._seen.clear()

    def _on_warning(self, call: events.Call) -> events.Listening:
        if str(getattr(warnings.showwarning, "__module__", "")).startswith("torch."):
            return  # how newer releases hide what their own code causes, as when Dynamo reads `.grad`
        if _is_of_torchs_import(sys._getframe()):
            return
        warning = call.arguments[0]
        file, line, _ = place_of(sys._getframe()) or ("", 0, "")
        if len(self._seen) < _MOST and not issubclass(warning.category, ResourceWarning):
            key = warning.category.__name__, str(warning.message)[:_LONGEST], file, line
            self._seen.setdefault(key, self.around.now_s())
        yield

    def read(self) -> Any:
        events.WARNING.unsubscribe(self._on_warning)
        self._before.__exit__(None, None, None)
        return [[*key, at_s] for key, at_s in self._seen.items()]


def _is_of_torchs_import(frame: FrameType) -> bool:
    """Return whether a warning comes from torch loading itself or what it needs, which no line of a program can mend.

    A deprecated module of torch's that warns by itself, when the program or a library imports it, is the program's.
    """
    inside = itertools.takewhile(lambda each: is_library(each[1]) or _is_torchs(each[0]), outwards(frame))
    frames = [each for each, file, _ in inside if not is_ours(file) and each.f_globals is not vars(warnings)]
    in_torch = list(itertools.dropwhile(lambda each: not _is_torchs(each), reversed(frames)))
    if not any(each.f_code.co_name == "<module>" and "__spec__" in each.f_globals for each in in_torch):
        return False
    entered = in_torch[0].f_globals
    return entered["__name__"] == "torch" or any(each.f_globals is not entered for each in in_torch)


def _is_torchs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "torch"

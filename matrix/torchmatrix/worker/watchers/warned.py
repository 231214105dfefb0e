"""Notes each warning once, with the user's line that led to it."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from torchmatrix.worker import events
from torchmatrix.worker.process.failures import place_of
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

    def _on_warning(self, call: events.Call) -> events.Listening:
        if str(getattr(warnings.showwarning, "__module__", "")).startswith("torch."):
            return  # how newer releases hide what their own code causes, as when Dynamo reads `.grad`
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

"""Replaces a function with one that consults the view of files, and that does nothing more while there is none."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

from torchmatrix.worker.files.view import View
from torchmatrix.worker.process import dynamo

# Takes the view, the real function, and that function's arguments.
Redirect = Callable[..., Any]


class _State(threading.local):
    is_inside = False  # the view's own work uses the real functions


state = _State()
view: View | None = None


class Hook:
    """Not a function, which would become a method where a class keeps it as an attribute."""

    def __init__(self, real: Any, redirect: Redirect) -> None:
        functools.update_wrapper(self, real, updated=())
        self._real, self._redirect = real, redirect

    @dynamo.never_compiled
    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if view is None or state.is_inside:
            return self._real(*arguments, **options)
        return dynamo.untraced(self._redirected, arguments, options)

    def __reduce__(self) -> str:
        return str(self._real.__name__)

    def _redirected(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        state.is_inside = True
        try:
            return self._redirect(view, self._real, *arguments, **options)
        except OSError as error:
            if view and isinstance(error.filename, str):
                error.filename = view.mirror.seen(error.filename)
            raise
        finally:
            state.is_inside = False


def outside(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call code that may use files by itself, with the hooks in force."""
    was_inside, state.is_inside = state.is_inside, False
    try:
        return function(*arguments, **options)
    finally:
        state.is_inside = was_inside

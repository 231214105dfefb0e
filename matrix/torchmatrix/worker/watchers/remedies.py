"""Puts settings and defaults in place before a case runs."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.patches import after_import
from torchmatrix.worker.process.functions import look_up
from torchmatrix.worker.watchers import BaseWatcher, Surroundings


class Watcher(BaseWatcher):
    """Its options are the changes that `Remedy.applied` lists."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        for kind, path, value, argument in options:
            if kind == "variable":
                os.environ[path] = value
            elif kind == "statement":
                after_import("torch", functools.partial(_run, path))
            elif kind == "default":
                after_import(path.partition(":")[0], functools.partial(_set_default, path, argument, value))
            else:
                after_import("torch", functools.partial(_set, path, value))


def _run(statement: str, torch: Any) -> None:
    exec(statement, {"torch": torch})


def _set(path: str, value: Any, _: Any) -> None:
    device.set_flag(path, value)


def _set_default(path: str, argument: str, value: Any, _: Any) -> None:
    function = inspect.unwrap(look_up(path))
    if argument in (function.__kwdefaults__ or ()):
        function.__kwdefaults__[argument] = value
    else:
        names = function.__code__.co_varnames[: function.__code__.co_argcount][-len(function.__defaults__) :]
        defaults = tuple(value if name == argument else old for name, old in zip(names, function.__defaults__))
        patches.replace_on(function, "__defaults__", lambda _: defaults, needed_by=())

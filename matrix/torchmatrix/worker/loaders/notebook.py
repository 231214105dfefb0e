"""Loads a notebook as one script of all its code cells."""

from __future__ import annotations

import linecache
from types import ModuleType

from torchmatrix.worker.script import notebook
from torchmatrix.worker.script.magics import Magics
from torchmatrix.worker.script.recorder import Recorder
from torchmatrix.worker.script.text import ScriptText


def read(path: str) -> ScriptText:
    with open(path, encoding="utf-8-sig") as file:
        return notebook.convert(file.read())


def prepare(path: str, main: ModuleType, recorder: Recorder) -> None:
    """Give the module `__main__` what the cells find in it, and tracebacks their lines."""
    text = read(path)
    linecache.cache[path] = (len(text.code), None, [line + "\n" for line in text.shown], path)
    vars(main).update({notebook.MAGICS: Magics(recorder), "display": print})

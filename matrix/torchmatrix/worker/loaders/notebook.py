"""Loads a notebook as one script of all its code cells."""

from __future__ import annotations

import linecache
import os
import sys
from types import ModuleType

from torchmatrix.messages import Task
from torchmatrix.worker.script import notebook
from torchmatrix.worker.script.magics import Magics
from torchmatrix.worker.script.recorder import Recorder
from torchmatrix.worker.script.text import ScriptText


def read(path: str) -> ScriptText:
    with open(path, encoding="utf-8-sig") as file:
        return notebook.convert(file.read())


def prepare(task: Task, main: ModuleType, recorder: Recorder) -> ScriptText:
    """Give the module `__main__` what the cells find in it, and tracebacks their lines."""
    path = task["file"]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    text = read(path)
    linecache.cache[path] = (len(text.code), None, [line + "\n" for line in text.shown], path)
    vars(main).update({notebook.MAGICS: Magics(recorder), "display": print})
    return text

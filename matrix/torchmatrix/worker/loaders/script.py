"""Loads a script as `python script.py` would."""

from __future__ import annotations

import importlib.machinery
import os
import sys
import tokenize
from types import ModuleType

from torchmatrix.messages import Task
from torchmatrix.worker.script.recorder import Recorder
from torchmatrix.worker.script.text import ScriptText


def read(path: str) -> ScriptText:
    with tokenize.open(path) as source:
        code = source.read()
    return ScriptText(code, code.split("\n"), [], [])


def prepare(task: Task, main: ModuleType, recorder: Recorder) -> ScriptText:
    """Give the module `__main__` what the script finds in it."""
    path = task["file"]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("", path))
    return read(path)

"""Loads a script as `python script.py` would."""

from __future__ import annotations

import importlib.machinery
import tokenize
from types import ModuleType

from torchmatrix.worker.script.recorder import Recorder
from torchmatrix.worker.script.text import ScriptText


def read(path: str) -> ScriptText:
    with tokenize.open(path) as source:
        code = source.read()
    return ScriptText(code, code.split("\n"), [], [])


def prepare(path: str, main: ModuleType, recorder: Recorder) -> None:
    """Give the module `__main__` what the script finds in it."""
    vars(main).update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("", path))

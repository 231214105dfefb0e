"""Loads a notebook as one script of all its code cells."""

from __future__ import annotations

import linecache
import os
import sys
from types import ModuleType

from torchmatrix.portable.messages import Task
from torchmatrix.portable.reading import MAGICS, ScriptText, read_program
from torchmatrix.worker.process import project
from torchmatrix.worker.programs.magics import Magics
from torchmatrix.worker.programs.recorder import Recorder


def prepare(task: Task, main: ModuleType, recorder: Recorder) -> ScriptText:
    """Give the module `__main__` what the cells find in it, and tracebacks their lines."""
    path = project.program_file(task["file"])
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    text = read_program(path)
    linecache.cache[path] = (len(text.code), None, [line + "\n" for line in text.shown], path)
    vars(main).update({MAGICS: Magics(recorder), "display": print})
    return text._replace(file=path)

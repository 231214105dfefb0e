"""Loads a script as `python script.py` would."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from types import ModuleType

from torchmatrix.portable.messages import Task
from torchmatrix.portable.reading import ScriptText, read_program
from torchmatrix.worker.process import project
from torchmatrix.worker.programs.recorder import Recorder


def prepare(task: Task, main: ModuleType, recorder: Recorder) -> ScriptText:
    """Give the module `__main__` what the script finds in it."""
    path = project.program_file(task["file"])
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("", path))
    return read_program(path)._replace(file=path)

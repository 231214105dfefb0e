"""Loads a module as `python -m package.module` would."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from torchmatrix.portable.messages import Task
from torchmatrix.portable.reading import ScriptText
from torchmatrix.worker.programs.recorder import Recorder


def prepare(task: Task, main: ModuleType, recorder: Recorder) -> ScriptText:
    """Leave the search to runpy, which imports the packages above the module, as part of the program."""
    sys.path.insert(0, os.getcwd())
    recorder.add_folder(os.getcwd())
    return ScriptText(f"__import__('runpy')._run_module_as_main({task['function']!r})", [], [], [], file="<module>")

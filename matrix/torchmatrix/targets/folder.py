"""Target source: the case files below a folder. Scripts run only when named, since a folder may hold any program."""

import os
from pathlib import Path

from torchmatrix.errors import InputError
from torchmatrix.targets import case_file, pytest_tests
from torchmatrix.targets.typed import Found, Target


def find(target: Target) -> Found:
    if not target.is_folder:
        return ()
    files = []
    for parent, folders, names in os.walk(target.path):
        folders[:] = sorted(f for f in folders if f[0] not in "._" and not Path(parent, f, "pyvenv.cfg").exists())
        files += [Path(parent, name) for name in sorted(names) if name.endswith(".py") and name[0] not in "._"]
    others = pytest_tests.without_helpers(target, files)
    found: Found = [entry for path in others for entry in case_file.find(Target(str(path), target.settings))]
    found = found or pytest_tests.in_folder(target, files)
    if not found:
        hint = f"; to run a script, name it, as in {files[0]}" if files else ""
        raise InputError(f"{target.path} holds no case file and no test{hint}")
    return found

"""The two ways in which files are kept private, and a way to see that none has changed."""

import os
import subprocess
import sys

import pytest

from fakes.unprivileged import LAUNCHER
from torchmatrix.worker.files import landlock

ROUTES = ("mounts", "mirror")
# The sitecustomize of a machine with an older kernel.
OLD_LANDLOCK = """
    import ctypes
    real = ctypes.CDLL(None, use_errno=True).syscall
    ctypes.CDLL.syscall = staticmethod(lambda *given: 1 if given[0] == 444 and given[1] is None else real(*given))
"""


def mainly(route):
    """Both routes, the other one only among the slow tests."""
    return [each if each == route else pytest.param(each, marks=pytest.mark.slow) for each in ROUTES]


def take(command, route):
    if route == "mounts":
        if sys.platform != "linux" or subprocess.run("unshare -m true || unshare -Urm true", shell=True).returncode:
            pytest.skip("needs the right to mount")
        return command
    if not landlock.version():
        pytest.skip("needs Landlock")
    command.launcher = LAUNCHER
    if route == "first Landlock":
        command.write("machine/sitecustomize.py", OLD_LANDLOCK)
        command.variables |= {"PYTHONPATH": str(command.folder / "machine")}
        subprocess.run([sys.executable, "-m", "compileall", "-q", command.folder / "machine"], check=True)
    return command


def snapshot(*folders):
    """Every file's contents, mode and time, and every folder and link, apart from the run's own."""
    found = {}
    for path in (
        path for folder in folders for path in folder.rglob("*") if "run" not in path.relative_to(folder).parts
    ):
        status = path.lstat()
        contents = (
            os.readlink(path) if path.is_symlink() else path.is_file() and (path.read_bytes(), status.st_mtime_ns)
        )
        found[path] = status.st_mode, contents
    return found

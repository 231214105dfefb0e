"""What a script writes under the working folder stays its own."""

import ctypes
import os
import subprocess
import sys

import pytest

from fakes.command import cells

WRITES = """
    import os, pathlib, torch
    assert pathlib.Path("saved/last").read_text() == "mine" and os.path.exists("old") and not os.path.exists("new")
    pathlib.Path("saved/last").write_text("theirs")
    pathlib.Path("new").write_text("made")
    pathlib.Path("linked/file").write_text("theirs")
    os.remove("old")
    assert pathlib.Path("saved/last").read_text() == "theirs"
    torch.spin(0.02)
"""
# The sitecustomize of a machine on which these calls are refused.
REFUSES = """
    import ctypes, sys
    if "parent" in sys.argv:
        for name in {names}:
            setattr(ctypes.CDLL, name, staticmethod(lambda *_: -1))
"""
can_mount = sys.platform == "linux" and subprocess.run("unshare -Urm true", shell=True).returncode == 0


@pytest.fixture
def folder(command, tmp_path_factory):
    command.write("saved/last", "mine")
    command.write("old", "")
    (command.folder / "linked").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    return command.folder


def is_untouched(folder):
    made = [name for name in ("new", "linked/file") if (folder / name).exists()]
    return (folder / "saved/last").read_text() == "mine" and (folder / "old").exists() and not made


def refuse(command, *names):
    command.write("machine/sitecustomize.py", REFUSES.format(names=names))
    command.variables["PYTHONPATH"] = str(command.folder / "machine")


@pytest.mark.skipif(not can_mount, reason="needs user namespaces")
def test_every_process_starts_from_the_users_files(command, folder):
    results = command.run(command.write("s.py", WRITES))
    assert is_untouched(folder)
    written = results["cases"][0]["written"]
    assert [name for name in written if not os.path.isabs(name)] == ["new", "old", "saved/last"]
    assert len(written) == 4
    assert (folder / "run/files/s/saved/last").read_text() == "theirs"


@pytest.mark.parametrize("refused", [("unshare",), ("unshare", "syscall")])
def test_without_privacy_nothing_is_overwritten(command, folder, refused):
    refuse(command, *refused)
    assert "--in-place" in cells(command.run(command.write("s.py", WRITES), status=3))["s"]["message"]
    assert is_untouched(folder)


def test_in_place_changes_the_real_folder_one_column_at_a_time(command):
    source = "import torch\nopen('log', 'a').write('x')\ntorch.spin(0.02)"
    results = command.run(command.write("s.py", source), "--in-place")
    assert len((command.folder / "log").read_text()) == 2 + 2 * len(command.rounds())
    assert (results["cases"][0]["paired"], results["cases"][0]["written"]) == (False, [])


def test_without_privacy_a_script_that_writes_nothing_runs(command):
    if sys.platform != "linux" or ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1) < 1:
        pytest.skip("needs Landlock")
    refuse(command, "unshare")
    source = "import tempfile, torch\ntempfile.TemporaryFile().write(b'x')\ntorch.spin(0.02)"
    assert cells(command.run(command.write("s.py", source)))["s"]["status"] == "ok"

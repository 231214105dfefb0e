import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fakes.command import Command

collect_ignore = ["data"]  # users' files
OPT_IN = {"slurm": "start Slurm's daemons on loopback, which needs root", "slow": "take long"}


def pytest_addoption(parser):
    for name, what in OPT_IN.items():
        parser.addoption(f"--{name}", action="store_true", help=f"run only the tests that {what}")


def pytest_collection_modifyitems(config, items):
    asked = {name for name in OPT_IN if config.getoption(name)}
    left_out = [item for item in items if {name for name in OPT_IN if item.get_closest_marker(name)} != asked]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def stub_environment(python, folder):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    shutil.copytree(Path(__file__).parent / "fakes/stub/torch", next(folder.glob("lib/*/site-packages")) / "torch")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_device_locks(tmp_path_factory):
    """Tests neither wait for the user's real runs nor write to a CI job's summary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setenv("TORCHMATRIX_LOCKS", str(tmp_path_factory.mktemp("locks")))
        patch.setattr(tempfile, "tempdir", None)
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        yield


@pytest.fixture(scope="session")
def stub(tmp_path_factory):
    """A virtual environment whose torch is the stub."""
    return stub_environment(sys.executable, tmp_path_factory.mktemp("stub") / "venv")


@pytest.fixture(scope="session")
def oldest_stub(tmp_path_factory):
    pyenv = sorted(Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob("versions/3.8.*/bin/python"))
    for python in [*pyenv, shutil.which("python3.8")]:
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return stub_environment(python, tmp_path_factory.mktemp("oldest") / "venv")
    pytest.skip("no Python 3.8 on PATH or in pyenv")


@pytest.fixture(scope="session")
def small_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def command(tmp_path, stub, small_cache):
    """The real command and real workers, on the stub."""
    variables = {"TORCHMATRIX_CACHE": str(small_cache), "TEST_FOLDER": str(tmp_path), "COLUMNS": "200"}
    return Command(tmp_path, os.environ | variables, str(stub))


@pytest.fixture
def real_command(tmp_path):
    """On real releases, in the user's own cache, since each takes gigabytes."""
    return Command(tmp_path, os.environ | {"TEST_FOLDER": str(tmp_path), "COLUMNS": "200"}, "2.4.0")

"""Every test here gets its own cache and settings, and reaches no index but the one on loopback."""

import os
import subprocess
import sys
import threading

import pytest

from envs.loopback import Index
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments, pythons
from torchmatrix.envs.index import catalog

HOLDER = """
import sys
from pathlib import Path
from torchmatrix.envs import Environments
from torchmatrix.errors import BuildError
from torchmatrix.config.settings import Sources

exec(sys.argv[3])
environments = Environments(Sources(), lambda line: print(line, flush=True))
try:
    with environments.use(environments.plan([sys.argv[1]])[0], Path(sys.argv[2])):
        print("holding", flush=True)
        sys.stdin.read()
except BuildError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    server = Index()
    for version in ("1.24.4", "1.26.4", "2.1.3", "2.3.5"):
        server.add("numpy", version)
    for version in ("69.5.1", "80.0.0"):
        server.add("setuptools", version)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "TORCHMATRIX_"))]:
        monkeypatch.delenv(name)
    settings = {
        "TORCHMATRIX_CACHE": tmp_path / "cache",
        "XDG_CONFIG_HOME": tmp_path / "config",
        "PIP_CONFIG_FILE": os.devnull,
        "UV_NO_CONFIG": "1",
        "UV_DEFAULT_INDEX": f"{server.address}/simple",
        "UV_HTTP_RETRIES": "0",
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(catalog, "PYTORCH_INDEX", f"{server.address}/whl")
    monkeypatch.chdir(tmp_path)
    pythons.find.cache_clear()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.resumed.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def told():
    return []


@pytest.fixture
def environments(told):
    """Makes an `Environments` from the fields of `Sources`, as a new run would."""
    return lambda **sources: Environments(Sources(**sources), told.append)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "build.log"


@pytest.fixture
def installed(log):
    """Uses a column, and gives what its interpreter finds installed."""

    def versions(owner, column):
        program = "import importlib.metadata as m\nfor d in m.distributions(): print(d.metadata['Name'], d.version)"
        with owner.use(column, log) as environment:
            listing = subprocess.check_output([environment.python, "-I", "-c", program], text=True)
        return dict(line.split() for line in listing.splitlines())

    return versions


@pytest.fixture
def other_process(tmp_path):
    """Starts a controller that uses one release, prints "holding", and holds it until its input ends."""
    started = []

    def start(spec, first=""):
        command = [sys.executable, "-c", HOLDER, spec, str(tmp_path / f"other-{len(started)}.log"), first]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()

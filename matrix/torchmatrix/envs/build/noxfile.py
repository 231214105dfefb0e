"""The session that builds one environment. `builder.py` runs it, with an order in TORCHMATRIX_ORDER."""

import json
import os
import runpy
import threading

import nox

ORDER = json.loads(os.environ["TORCHMATRIX_ORDER"])
# By its path, since the controller may have found torchmatrix through a folder that this process does not search.
SIGNALS = runpy.run_path(ORDER["signals"])


def die_with_controller() -> None:
    """End this process and its installer once the pipe closes, which it does however the controller ends."""
    os.read(ORDER["lifeline"], 1)
    SIGNALS["kill_tree"](SIGNALS["identify"](os.getpid()))


threading.Thread(target=die_with_controller, daemon=True).start()


@nox.session(name="env", python=ORDER["python"], venv_backend=ORDER["backend"], venv_params=ORDER["venv_params"])
def build(session: nox.Session) -> None:
    """Install torch and what goes with it, then run an operator."""
    session.chdir(ORDER["folder"])  # nox starts in this file's folder, which may lie in site-packages
    install = [ORDER["uv"], "pip", "install", "--python", os.path.join(session.bin, "python")]
    if ORDER["install"]:
        session.run(*install, *ORDER["install"], external=True)
    if ORDER["install_closed"]:
        variables = {name: value or None for name, value in ORDER["closed_variables"].items()}
        session.run(*install, *ORDER["install_closed"], env=variables, external=True)
    session.run("python", *ORDER["probe"])

"""The session that builds one environment. `builder.py` runs it, with an order in TORCHMATRIX_ORDER."""

import json
import os
import signal
import threading

import nox

ORDER = json.loads(os.environ["TORCHMATRIX_ORDER"])


def die_with_controller() -> None:
    """The pipe closes however the controller ends, and an installer must not outlive it."""
    os.read(ORDER["lifeline"], 1)
    os.killpg(0, signal.SIGKILL)


threading.Thread(target=die_with_controller, daemon=True).start()


@nox.session(name="env", python=ORDER["python"], venv_backend=ORDER["backend"], venv_params=ORDER["venv_params"])
def build(session: nox.Session) -> None:
    """Install torch and what goes with it, then run an operator."""
    session.chdir(ORDER["folder"])  # nox starts in this file's folder, which may lie in site-packages
    if ORDER["install"]:
        python = os.path.join(session.bin, "python")
        session.run(ORDER["uv"], "pip", "install", "--python", python, *ORDER["install"], external=True)
    session.run("python", *ORDER["probe"])

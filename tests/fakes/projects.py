"""What the tests of a user's project share: its repository, its pytest and its verdicts."""

import subprocess
import sysconfig
from pathlib import Path


def git(folder, *words):
    who = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, tag):
    git(folder, "add", "-A")
    git(folder, "commit", "-m", tag)
    git(folder, "tag", tag)


def totals(results):
    return {each["case"]: each["verdict"] for each in results["comparisons"] if each["part"] == "total"}


def with_pytest(command, *plugins):
    """The stub's environment gets this one's pytest, behind its own torch, and only the plugins that are named."""
    own = next(Path(command.spec).glob("lib/*/site-packages"))
    command.write("tools/sitecustomize.py", f"import sys\nsys.path.append({sysconfig.get_path('purelib')!r})")
    command.variables |= {"PYTHONPATH": f"{own}:{command.folder / 'tools'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command.variables["PYTEST_PLUGINS"] = ",".join(["pytest_benchmark.plugin", *plugins])

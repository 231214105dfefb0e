"""The package as users install it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_from_an_empty_folder_and_writes_nothing_into_itself(command, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    subprocess.run([find_uv_bin(), "build", "--wheel", "--quiet", "--out-dir", site, ROOT], check=True)
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    before = sorted(site.rglob("*"))
    command.variables |= {"PYTHONPATH": os.fspath(site), "PYTHONDONTWRITEBYTECODE": "1"}
    where = [sys.executable, "-c", "import torchmatrix; print(torchmatrix.__file__)"]
    assert subprocess.run(where, env=command.variables, capture_output=True, text=True).stdout.startswith(str(site))

    assert "matmul.square[n=256]" in command("list")
    command("init", "starter")
    command.write("some.py", "import time\ndef work():\n    return lambda: time.sleep(0.002)")
    command("explain", *command.arguments("some.py")[1:])
    assert "some.work" in (command.folder / "run/report.html").read_text()
    assert sorted(site.rglob("*")) == before


def test_the_command_starts_without_uv():
    code = "import sys; sys.modules['uv'] = None; import torchmatrix.jobs.planning, torchmatrix.jobs.compare"
    subprocess.run([sys.executable, "-c", code], check=True)

"""A further question is one folder and one line, here added to a copy of the package."""

import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fakes.command import answers

ROOT = Path(__file__).parents[2]
PROGRAM = """
    import os
    print("one")
    if os.environ["SIDE"] == "b":
        print("two")
"""
BISECTS = """
import pathlib
from fakes import world

set_up = world._Child.set_up
world._Child.set_up = lambda self, *order: set_up(self, *order) | {"printed": ["line"] * (1 + (self.column >= "4"))}
print(world.World(pathlib.Path.cwd(), list("123456"), work=lambda _: 1e-4).bisect(sought="chatter").cases[0].answer)
"""


@pytest.fixture
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("sixth")
    for name in ("matrix", "templates", "cases"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copytree(ROOT / "tests/data/chatter", root / "matrix/torchmatrix/questions/chatter")
    listed = root / "matrix/torchmatrix/model/answers.py"
    listed.write_text(listed.read_text().replace('"memory", TIME)', '"memory", "chatter", TIME)'))
    return root / "matrix"


def test_it_is_asked_gated_explained_and_exported(command, package):
    command.variables["PYTHONPATH"] = str(package)
    arguments = command.arguments(command.write("p.py", PROGRAM), "--only", "chatter")
    output = command(*arguments, "--fail-on", "chatter", status=1)
    assert answers(command.read("run/results.json"))["chatter"]["status"] == "changed"
    assert "chatter  CHANGED: It prints 2 lines, against 1." in output and "p prints more in" in output
    assert "It prints 2 lines" in (command.folder / "run/report.html").read_text()
    assert '"p: chatter"' in command("report", "run", "--format", "junit")
    rows = csv.DictReader(io.StringIO(command("report", "run", "--format", "csv")))
    assert [row["chatter"] for row in rows] == ["", "changed"]
    shutil.rmtree(command.folder / "run")
    assert "Line 4 prints `two`." in command("explain", *arguments[1:])


def test_it_is_bisected(package, tmp_path):
    paths = f"import sys; sys.path[:0] = {[str(package), str(ROOT / 'tests')]}"
    said = subprocess.check_output([sys.executable, "-c", paths + BISECTS], cwd=tmp_path, text=True)
    assert said == "Since 4, fake.work prints more, compared with 3. It prints 2 lines, against 1.\n"

"""A project's dependencies, its build, and whole locks, against the index on loopback."""

import subprocess
from pathlib import Path

import pytest

from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.envs.plan.extras import read_requirements
from torchmatrix.envs.plan.project import with_project
from torchmatrix.envs.project.manifest import ProjectFiles
from torchmatrix.errors import BuildError, InputError
from torchmatrix.jobs.explain.experiments import packages

PYPROJECT = """
[project]
name = "mine"
dependencies = ["torch==2.1.2", "bar"]
optional-dependencies = { test = ["checker"], all = ["mine[test]", "more"] }
[dependency-groups]
dev = ["tool", { include-group = "docs" }]
docs = ["writer"]
"""
# A backend of the project's own stands in for a compiler. It builds against the column's torch.
BACKEND = """
import os, zipfile, torch
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.py", f"BUILT = {torch.__version__!r} + {open('native.c').read()!r}")
        wheel.write("backend.py")
        wheel.writestr("tagged.txt", os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"])
        wheel.writestr("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: mine\\nVersion: 1\\n")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    return "mine-1-py3-none-any.whl"
"""


@pytest.fixture
def project(tmp_path, index):
    for name, version in (
        ("torch", "2.1.2"),
        ("torch", "2.4.0"),
        ("bar", "1"),
        ("bar", "2"),
        ("ninja", "1"),
        ("wheel", "1"),
    ):
        index.add(name, version)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/pyproject.toml").write_text(PYPROJECT)
    return tmp_path / "project"


def test_the_columns_torch_wins_over_the_projects(project, told, installed):
    environments = Environments(Sources(), told.append, with_project([], "project", (), ())[1])
    old, new = environments.plan(["2.1.2,2.4.0"])
    assert told == ["The project asks for torch==2.1.2; a column's own torch is used instead."]
    assert installed(environments, new).items() >= {"torch": "2.4.0", "bar": "2"}.items()
    assert old.project == new.project


def test_extras_and_groups(project):
    assert ProjectFiles(project).requirements(["All"], ["dev"])[2:] == ["tool", "writer", "checker", "more"]
    with pytest.raises(InputError, match="no extra 'tests'; did you mean 'test'"):
        ProjectFiles(project).requirements(["tests"], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "from setuptools import setup\nsetup(name='mine', install_requires=['bar>=1'])"),
        ("setup.cfg", "[options]\ninstall_requires =\n  bar>=1"),
        ("pyproject.toml", "\ufeff[tool.poetry.dependencies]\r\npython = '^3.9'\r\nbar = '>=1'"),
    ],
)
def test_other_ways_to_state_dependencies(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert with_project([], tmp_path, (), ())[1].at(".", [], None)[1].requirements == ["bar>=1"]


@pytest.mark.parametrize("line", ["-e ./project[test]", "./project[test]", "--editable=./project/[test]"])
def test_a_folder_among_the_requirements_is_the_project(project, line):
    (project.parent / "r.txt").write_text(f"bar\n{line}")
    packages, wanted = with_project(read_requirements(project.parent / "r.txt"), None, (), ())
    assert (packages, wanted.folder, wanted.extras) == (["bar"], project, ("test",))


def test_a_compiled_project_is_built_for_each_column_and_after_each_edit(project, log):
    system = "[build-system]\nrequires = ['torch']\nbuild-backend = 'backend'\nbackend-path = ['.']  # ext_modules"
    (project / "pyproject.toml").write_text(f"{system}\n[project]\nname = 'mine'\nversion = '1'")
    (project / "backend.py").write_text(BACKEND)
    environments = Environments(Sources(), print, with_project(["./project"], None, (), ())[1])

    def built(spec, source):
        (project / "native.c").write_text(source)
        with environments.use(environments.plan([spec])[0], log) as environment:
            assert not Path(environment.paths[0], "backend.py").exists()  # only copied, so imported where it lies
            command = [environment.python, "-B", "-c", "import mine; print(mine.BUILT, end='')"]
            return subprocess.check_output(command, cwd=environment.paths[0], text=True)

    assert [built("2.1.2", "a"), built("2.4.0", "a"), built("2.4.0", "b")] == ["2.1.2a", "2.4.0a", "2.4.0b"]
    assert {path.name for path in project.iterdir()} == {"pyproject.toml", "backend.py", "native.c"}
    (project / "backend.py").write_text("raise RuntimeError('no compiler')")
    with pytest.raises(BuildError, match="the project does not build"):
        built("2.4.0", "c")


def test_each_lock_is_a_column_with_its_own_torch(project, environments, installed):
    (project / "old.txt").write_text("torch==2.1.2\nbar==1\nnumpy==1.24.4\n-e .")
    (project / "new.txt").write_text("torch==2.4.0\nbar==2\nnumpy==1.24.4")
    owner = environments()
    old, new = owner.plan([], ["lock=project/old.txt,project/new.txt"])
    assert (old.id, new.id) == ("2.1.2 lock=project/old.txt", "2.4.0 lock=project/new.txt")
    assert installed(owner, old).items() >= {"torch": "2.1.2", "bar": "1", "numpy": "1.24.4"}.items()
    assert [remedy.requirement for remedy in packages(old, new, "")] == ["bar==1"]
    (project / "old.txt").write_text("bar==1")
    with pytest.raises(InputError, match="pins no torch"):
        owner.plan([], ["lock=project/old.txt,project/new.txt"])

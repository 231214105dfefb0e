"""`--vary git`: each column runs in its own commit's files."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from fakes import routes
from fakes.command import cells
from fakes.projects import commit, git, totals, with_pytest
from torchmatrix.config.settings import Settings
from torchmatrix.envs.project.checkout import Checkout, TargetFiles
from torchmatrix.errors import InputError
from torchmatrix.model.columns import Project
from torchmatrix.targets.selection import Targets

WORK = "import torch\ndef work(): torch.spin({})\n"
CASES = """
    import os, runpy, subprocess, sys, torch
    from pathlib import Path
    from torchmatrix import case

    @case
    def everything_is_the_commits():
        sys.path.insert(0, {working!r})
        import loose
        sys.path.append("elsewhere")  # which makes Python look for `loose` anew
        from loose.work import COST as loose
        from ignored.work import COST as ignored
        from benchmark_model import COST as model
        from library.work import COST as submodule
        child = subprocess.check_output(["cat", Path(__file__).resolve().with_name("setting.txt")])
        assert len({{loose, ignored, model, submodule, float(child), float(open("setting.txt").read())}}) == 1
        assert os.path.exists("only_new.txt") == (model > 0.002)
        assert open("untracked.txt").read() == open("../beside.txt").read() == "data"
        assert [path.name for path in Path("data").rglob("*.pt")] == ["one.pt"]
        open("setting.txt", "w").write("0")
        return lambda: torch.spin(model)

    @case(params={{"how": ["open", "run_path", "python"]}})
    def strays(how):
        path = os.path.join({working!r}, "benchmark_model.py")
        child = [sys.executable, "-c", "import os; open(os.environ['TEST_FOLDER'] + '/mine/benchmark_model.py')"]
        {{"open": open, "run_path": runpy.run_path, "python": lambda _: subprocess.run(child)}}[how](path)
        return lambda: None
"""
PROGRAM = "import os, torch\nprint(os.getcwd(), __file__)\nopen('log.txt', 'w').close()\ntorch.spin({})"


@pytest.fixture
def repository(command):
    command.folder = command.folder / "mine"
    command.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    git(command.folder, "init")
    return command


@pytest.fixture
def in_process(repository, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))
    return repository


def compare(command, *arguments, status, refs="old,new"):
    shutil.rmtree(command.folder / "run", ignore_errors=True)
    flags = ("--torch", command.spec, "--vary", f"git={refs}", "--threshold", "40", "--fail-on", "slower")
    command.output = command("run", *arguments, *flags, "--out", "run", status=status)
    return command.read("run/results.json")


def checkout(command, ref, *others, **targets):
    commits = [git(command.folder, "rev-parse", each).strip() if each else "" for each in (ref, *others)]
    files = TargetFiles(**{part: tuple(command.folder / name for name in names) for part, names in targets.items()})
    made = Checkout(Project(folder=str(command.folder), commit=commits[0], compared=tuple(commits[1:])), files)
    return made, Path(f"{made.make()}{command.folder}")


@pytest.mark.parametrize("route", routes.mainly("mounts"))
def test_a_column_has_its_commits_files_and_the_working_folders_data(repository, route):
    command = routes.take(repository, route)
    command.write(".gitattributes", "ignored export-ignore")
    command.write("data/.gitkeep", "")
    git(command.folder, "init", "library")
    for tag, cost in (("old", 0.001), ("new", 0.005)):
        for name in ("loose/work.py", "ignored/work.py", "benchmark_model.py", "library/work.py"):
            command.write(name, f"COST = {cost}")
        command.write("setting.txt", str(cost))
        command.write("train.py", PROGRAM.format(20 * cost))
        command.write("cases.py", "raise SystemExit")
        commit(command.folder / "library", tag)
        commit(command.folder, tag)
        command.write("only_new.txt", "")
    command.write("cases.py", CASES.format(working=str(command.folder)))
    for name in ("untracked.txt", "../beside.txt", "data/deep/one.pt"):
        command.write(name, "data")
    before = routes.snapshot(command.folder)
    results = compare(command, "cases.py", "train.py", status=3)
    assert totals(results) == {"cases.everything_is_the_commits": "slower", "train": "slower"}
    failed = {name: cell["message"] for name, cell in cells(results, 0).items() if cell["status"] == "failed"}
    assert failed.keys() == {"strays[how=open]", "strays[how=run_path]", "strays[how=python]"}
    assert all("read the working tree's benchmark_model.py" in message for message in failed.values())
    assert "torchmatrix-" not in (stored := (command.folder / "run/samples.jsonl").read_text())
    assert "/projects/" not in stored  # so a printed path is the same in both columns
    assert routes.snapshot(command.folder) == before


@pytest.mark.slow
def test_tests_and_their_conftest_are_the_same_in_all_columns(repository):
    with_pytest(repository)
    for tag, cost in (("old", 0.001), ("new", 0.005)):
        repository.write("test_helpers.py", WORK.format(cost))
        repository.write("speed/conftest.py", f"import pytest\n@pytest.fixture\ndef cost(): return {cost}")
        repository.write(
            "speed/test_a.py", f"import torch\ndef test_own(benchmark, cost): benchmark(torch.spin, cost + {cost})"
        )
        commit(repository.folder, tag)
        repository.write("speed/added.py", "from test_helpers import work")
        repository.write("speed/test_b.py", "from added import work\ndef test_source(benchmark): benchmark(work)")
    results = compare(repository, "speed", status=1)
    assert totals(results) == {"test_a.test_own": "same", "test_b.test_source": "slower"}
    assert "not timed: speed/added.py, speed/conftest.py, speed/test_a.py" in " ".join(repository.output.split())


def test_what_a_commit_lacks_is_named(repository):
    repository.write("pyproject.toml", '[project]\nname = "mine"\n[tool.setuptools_scm]\nversion_file = "_version.py"')
    repository.write("native.c", "")
    commit(repository.folder, "old")
    repository.write("native.c", "int changed;")
    repository.write("late.py", "")
    repository.write("train.py", "print()")
    commit(repository.folder, "new")
    shutil.copy(next(Path(os.__file__).parent.glob("lib-dynload/_csv*.so"), sys.executable), repository.folder / "n.so")
    source = """
        import ctypes, importlib
        from torchmatrix import case
        @case(params={"name": ["late", "_version", "n.so"]})
        def needs(name):
            ctypes.CDLL("./n.so") if name == "n.so" else importlib.import_module(name)
            return lambda: None
    """
    results = compare(repository, repository.write("cases.py", source), "train.py", status=3)
    said = {name: cell["message"] for name, cell in cells(results, 0).items()}
    assert "has no train.py" in said["train"]
    assert "has no late.py" in said["needs[name=late]"]
    assert "written by setuptools-scm" in said["needs[name=_version]"]
    assert "n.so, which was built in the working tree, and native.c differs" in said["needs[name=n.so]"]


def test_a_checkout_follows_the_untracked_files_and_hides_later_ones(in_process):
    folder = in_process.folder
    in_process.write("model.py", "old")
    in_process.write("configs/a.yaml", "old")
    commit(folder, "old")
    in_process.write("configs/a.yaml", "new")
    commit(folder, "new")
    in_process.write("model/__init__.py", "would hide model.py")
    in_process.write("job.py", "in no compared commit")
    commit(folder, "later")
    (folder / "current.yaml").symlink_to("configs/a.yaml")
    in_process.write("_version.py", "generated")
    _, own = checkout(in_process, "old", "new", programs=["job.py"])
    assert sorted(os.listdir(own)) == [
        ".git",
        "_version.py",
        "configs",
        "current.yaml",
        "job.py",
        "model.py",
        "pyproject.toml",
    ]
    assert (own / "current.yaml").read_text() == "old"
    (folder / "_version.py").rename(folder / "data.pt")
    assert checkout(in_process, "old", "new", programs=["job.py"])[1] == own
    assert ((own / "data.pt").read_text(), os.path.lexists(own / "_version.py")) == ("generated", False)


def test_the_working_tree_is_checked_out_like_the_commit_beside_it(in_process):
    for name in ("same.py", "edited.py", "gone.py"):
        in_process.write(name, "old")
    commit(in_process.folder, "old")
    (in_process.folder / "gone.py").unlink()
    in_process.write("edited.py", "new")
    in_process.write("added.py", "new")
    git(in_process.folder, "add", "added.py")
    old, now = checkout(in_process, "old", "")[1], checkout(in_process, "", "old")[1]
    assert {file.stem: file.read_text() for file in now.glob("*.py")} == {
        "same": "old",
        "edited": "new",
        "added": "new",
    }
    assert {file.stem: file.read_text() for file in old.glob("*.py")} == {"same": "old", "edited": "old", "gone": "old"}
    assert len(str(now)) == len(str(old))


def test_a_suite_replaces_the_commits_and_is_never_the_project_itself(in_process):
    in_process.write("suite/gone.py", "")
    commit(in_process.folder, "old")
    (in_process.folder / "suite/gone.py").rename(in_process.folder / "suite/here.py")
    assert os.listdir(checkout(in_process, "old", "", benchmarks=["suite"])[1] / "suite") == ["here.py"]
    with pytest.raises(InputError, match="holds the project's code too"):
        checkout(in_process, "old", benchmarks=["../mine"])


def test_a_program_gets_a_new_interpreter_if_any_commit_needs_one(repository):
    repository.write("train.py", "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch")
    commit(repository.folder, "old")
    repository.write("train.py", "import torch")
    settings = Settings(targets=(str(repository.folder / "train.py"),), vary=("git=old,.",))
    assert Targets(settings).known_cases[0].fresh


def test_a_submodule_that_is_not_here_is_named(in_process):
    git(in_process.folder, "init", "library")
    in_process.write("library/work.py", "")
    commit(in_process.folder / "library", "old")
    commit(in_process.folder, "old")
    shutil.rmtree(in_process.folder / "library")
    assert checkout(in_process, "old")[0].tree.unfetched == ["library"]

import pytest

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.targets.selection import Targets

CASES = """
import torchmatrix as tm
from torchmatrix import case as measure

SIZES = [1, 10]
raise SystemExit("never executed")

@measure(params={"n": SIZES, "kind": ["a"]}, tags=["x"])
def grid(bench, n, kind): ...

@tm.case
def steps(bench):
    yield

def plain(): ...
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "some.py").write_text(CASES)
    (tmp_path / "maker.py").write_text("def work():\n    return lambda: 1\n")
    (tmp_path / "script.py").write_text("import torchmatrix\nprint(torchmatrix.load('run'))\n")


def ids(*targets, **options):
    return [case.id for case in Targets(Settings(targets=targets, **options)).cases(lambda path: None)]


def test_files_functions_and_folders():
    declared = ["some.grid[n=1,kind=a]", "some.grid[n=10,kind=a]", "some.steps"]
    assert ids("some.py", "./some.py") == declared
    assert ids("some.py::grid") == declared[:2]
    assert ids("some.py::plain", "script.py") == ["some.plain", "script"]
    assert ids(".") == ["maker.work", *declared]


def test_selection():
    assert ids("some.py", select=("STEP",)) == ["some.steps"]
    assert ids("some.py", select=("some.grid[n=1,kind=a]",)) == ["some.grid[n=1,kind=a]"]
    assert len(ids("some.py", tags=("x",))) == 2


def test_the_built_in_suite():
    assert ids("matmul.square") == ["matmul.square[n=256]", "matmul.square[n=1024]"]
    assert set(ids()) < set(ids(all=True))
    assert "compiler.inductor" in set(ids(tags=("compile",))) - set(ids())


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("matmull", "did you mean 'matmul'"),
        ("absent.py", "no file or folder absent.py"),
        ("some.py:grid", "file.py::function"),
        ("some.py::gird", "did you mean 'grid'"),
    ],
)
def test_unknown_targets(target, words):
    with pytest.raises(InputError, match=words):
        ids(target)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("param={}", "line 2: case.. got an unexpected keyword argument 'param'"),
        ("params={'n': 5}", "must be a list"),
        ("params={'n': [1, 1]}", "have the id"),
        ("devices=['gpu']", "unknown device 'gpu'"),
        ("requires='torch=>2'", "not a requirement"),
        (f"params={dict.fromkeys('abcdefghijkl', tuple(range(10)))}", "the limit for one function is 1000"),
        ("(", "line 2 is not valid Python"),
    ],
)
def test_bad_declarations(tmp_path, options, words):
    (tmp_path / "bad.py").write_text(f"from torchmatrix import case\n@case({options})\ndef f(bench): ...")
    with pytest.raises(InputError, match=words):
        ids("bad.py")

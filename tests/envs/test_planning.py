import sys

import pytest

from envs.loopback import wheel
from torchmatrix.config.settings import NamedColumn
from torchmatrix.envs import pythons
from torchmatrix.errors import InputError


@pytest.fixture(autouse=True)
def releases(index):
    index.add_torch("1.13.0", "1.13.1", "2.0.0", "2.0.1", "2.1.0", "2.4.0", "2.4.1", "2.10.0", "2.11.0rc1")
    index.add_torch("2.4.2", yanked=True)
    index.add_torch("2.12.0", tag="cp311-cp311-win_arm64")


def ids(columns):
    return [column.id for column in columns]


def venv(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "python").symlink_to(sys.executable)
    return str(folder)


@pytest.mark.parametrize("speaks_json", [True, False], ids=["json", "html"])
def test_open_specs_pass_over_yanked_unfinished_and_foreign_releases(environments, index, speaks_json):
    index.speaks_json = speaks_json
    assert ids(environments().plan(["1.13..latest"])) == ["1.13.1", "2.0.1", "2.1.0", "2.4.1", "2.10.0"]
    assert ids(environments().plan(["2.1", "1.13.0..2.4.0"])) == ["2.1.0", "1.13.0", "2.0.1", "2.1.0#2", "2.4.0"]
    assert environments().plan(["latest"])[0].spec == "2.10.0"


def test_naming_a_release_exactly_gets_it(environments, told):
    assert ids(environments().plan(["2.4.2 2.11.0rc1"])) == ["2.4.2", "2.11.0rc1"]
    assert "yanked" in told[0]


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("2.3.0", "Nearest: 2.0.1, 2.1.0, 2.4.0, 2.4.1"),
        ("9.9", "Nearest: 2.4.1, 2.10.0"),
        ("2.12.0", "no wheel for this kind of machine"),
        ("2.4..2.0", "Write 2.0..2.4"),
        ("2.4.0+gpu", "not a backend"),
    ],
)
def test_unknown_releases(environments, spec, advice):
    with pytest.raises(InputError, match=advice):
        environments().plan([spec])


def test_axes_cross_and_ids_stay_unique(environments):
    columns = environments().plan(["2.4.0,current"], ["threads=1,2", "env.X=1,1"], threads=8)
    assert ids(columns)[:3] == ["2.4.0 threads=1 X=1", "2.4.0 threads=1 X=1#2", "2.4.0 threads=2 X=1"]
    assert len(set(ids(columns))) == 8
    assert (columns[-1].threads, columns[-1].env, columns[-1].interpreter) == (2, {"X": "1"}, sys.executable)
    assert len({column.recipe for column in columns[:4]}) == 1


def test_ids_hide_secrets_and_the_home(environments, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    columns = environments().plan(["current"], ["env.HF_TOKEN=abc,xyz", f"env.DATA={tmp_path}/data"])
    assert ids(columns) == ["current HF_TOKEN=(value 1) DATA=~/data", "current HF_TOKEN=(value 2) DATA=~/data"]
    assert columns[1].env["HF_TOKEN"] == "xyz"


def test_too_many_columns_are_refused(environments):
    with pytest.raises(InputError, match="at most"):
        environments().plan(["current"], [f"env.X{axis}=0,1,2,3,4,5,6,7,8,9" for axis in range(12)])


def test_existing_interpreters_are_used_as_given(environments, index, told, tmp_path, monkeypatch):
    folder = venv(tmp_path / "shop" / ".venv")
    monkeypatch.setenv("TORCHMATRIX_CURRENT", f"{folder}/bin/python")
    columns = environments(packages=("einops",)).plan([folder, f"{folder}/bin/python", "current"])
    assert ids(columns) == ["shop/.venv", "shop/.venv#2", "current"]
    assert {column.interpreter for column in columns} == {f"{folder}/bin/python"}
    assert "Nothing is installed into" in told[0]
    assert index.requests == []


@pytest.mark.parametrize("axis", ["python=3.11", "with.numpy=1.26"])
def test_an_existing_interpreter_cannot_be_varied(environments, axis):
    with pytest.raises(InputError, match="existing interpreter"):
        environments().plan(["current"], [axis])


def test_a_recipe_does_not_depend_on_its_neighbours(environments):
    old, new = environments().plan(["1.13.0,2.10.0"])
    assert new.recipe == environments().plan(["2.10.0"])[0].recipe
    assert set(old.recipe.requirements) - set(new.recipe.requirements) == {"setuptools<70"}


@pytest.mark.parametrize("speaks_json", [True, False], ids=["json", "html"])
def test_one_python_where_the_wheels_allow(environments, index, told, speaks_json):
    index.speaks_json = speaks_json
    index.add_torch("1.9.0", requires_python=">=3.8.1,<3.9")
    index.add_torch("2.13.0", requires_python=">=3.9")
    assert [column.recipe.python for column in environments().plan(["1.9.0,2.4.0"])] == ["3.8", "3.8"]
    assert told == []
    assert [column.recipe.python for column in environments().plan(["1.9.0,2.13.0"])] == ["3.8", pythons.RUNNING]
    assert "Python differs" in told[0]
    with pytest.raises(InputError, match=r"It needs Python 3\.8"):
        environments().plan(["1.9.0"], ["python=3.8,3.10"])


def test_releases_follow_an_existing_interpreters_numpy_if_all_can(environments, monkeypatch):
    monkeypatch.setattr(pythons, "describe", lambda interpreter: (pythons.RUNNING, "2.2.1"))
    assert "numpy==2.2.1" in environments().plan(["current,2.4.0"])[1].recipe.requirements
    assert "numpy==2.2.1" not in environments().plan(["current,2.4.0,2.0.1"])[1].recipe.requirements


def test_describing_an_interpreter(tmp_path):
    assert pythons.describe(sys.executable)[0] == pythons.RUNNING
    assert pythons.describe(str(tmp_path / "missing")) == (None, None)


def test_named_columns(environments):
    named = {"tuned": NamedColumn(torch="2.4", packages=("einops",), env={"A": "1"}, threads=2)}
    (column,) = environments(named=named).plan(["tuned"], threads=4)
    assert (column.id, column.recipe.torch, column.env, column.threads) == ("tuned", "2.4.1", {"A": "1"}, 2)
    assert "einops" in column.recipe.requirements
    with pytest.raises(InputError, match="must name one torch"):
        environments(named={"all": NamedColumn(torch="2.0..2.4")}).plan(["all"])


@pytest.mark.parametrize(
    ("file", "advice"),
    [(wheel("numpy", "1.0"), "not named like"), (wheel("torch", "2.4.0", tag="cp311-cp311-win32"), "another kind")],
)
def test_unusable_wheels(environments, tmp_path, file, advice):
    (tmp_path / file.name).write_bytes(file.data)
    with pytest.raises(InputError, match=advice):
        environments().plan([file.name])


def test_candidates_are_every_patch_between_the_ends(environments):
    between = ["1.13.1", "2.0.0", "2.0.1", "2.1.0", "2.4.0", "2.4.1", "2.10.0"]
    columns = environments().candidates("1.13", "latest", vary=["env.A=1"], threads=1)
    assert ids(columns) == between
    assert all((column.env, column.threads) == ({"A": "1"}, 1) for column in columns)
    assert ids(environments().candidates("latest", "1.13")) == between[::-1]


def test_candidates_among_releases_are_sorted_and_among_paths_are_not(environments, tmp_path):
    columns = environments().candidates("2.0.0", "2.4.1", ["2.4.0,2.10.0", "1.13..2.1"])
    assert ids(columns) == ["2.0.0", "2.0.1", "2.1.0", "2.4.0", "2.4.1"]
    paths = [venv(tmp_path / name) for name in "zbyax"]
    assert ids(environments().candidates(paths[0], paths[3], [",".join(paths)])) == list("zbya")
    assert ids(environments().candidates(paths[0], paths[4], paths[1:3])) == list("zbyx")


def test_candidates_are_of_the_ends_kind(environments, index):
    index.add_torch("2.0.0+cpu", "2.1.0+cpu", "2.4.0+cpu", under="whl/cpu")
    expected = ["2.0.0+cpu", "2.1.0+cpu", "2.4.0+cpu"]
    assert ids(environments().candidates("2.0.0+cpu", "2.4.0+cpu")) == expected
    assert ids(environments().candidates("2.0.0+cpu", "2.4.0+cpu", ["2.1"])) == expected
    with pytest.raises(InputError, match="different kinds"):
        environments().candidates("2.0.0", "2.4.0+cpu")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("2.4.1", "2.4"), "both 2.4.1"),
        (("2.0..2.1", "2.4"), "takes one build"),
        (("2.0", "2.4", (), ["threads=1,2"]), "single value"),
    ],
)
def test_bad_bisections(environments, arguments, advice):
    with pytest.raises(InputError, match=advice):
        environments().candidates(*arguments)

import json
import os
import sys

import pytest

from envs.loopback import wheel
from torchmatrix.config.settings import Sources
from torchmatrix.envs import pythons
from torchmatrix.envs.build.order import write_order
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.index import catalog
from torchmatrix.envs.index.settings import read_indexes
from torchmatrix.envs.survey import survey
from torchmatrix.errors import BuildError, InputError, TorchmatrixError


def everything_written(tmp_path):
    files = (path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink())
    return b"".join(path.read_bytes() for path in files)


def test_pips_settings_are_honoured_and_a_plain_release_stays_plain(
    environments, installed, index, tmp_path, monkeypatch
):
    index.add_torch("2.4.0")
    house = tmp_path / "wheels"
    house.mkdir()
    for file in (wheel("torch", "2.4.0+cpu"), wheel("torch", "2.5.0+cpu")):
        (house / file.name).write_bytes(file.data)
    (tmp_path / "pip.conf").write_text(f"[install]\nindex_url = {index.address}/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_FIND_LINKS", f"{house} {tmp_path / 'gone'}")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.address}/empty")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    owner = environments()
    assert [installed(owner, column)["torch"] for column in owner.plan(["latest,2.4.0+cpu"])] == ["2.4.0", "2.4.0+cpu"]
    with pytest.raises(InputError, match=r"only 2\.5\.0\+cpu"):
        owner.plan(["2.5.0"])


def test_uvs_settings_outrank_pips(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_NO_CONFIG"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1/pip")
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "90")
    monkeypatch.setenv("UV_INDEX", "http://127.0.0.1/first")
    monkeypatch.setenv("UV_INDEX_OUR_MIRROR_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OUR_MIRROR_PASSWORD", "p@ss")
    (tmp_path / "pyproject.toml").write_text(
        """
        [tool.uv]
        index = [
            {name = "our-mirror", url = "http://127.0.0.1/mirror", default = true},
            {name = "pinned-only", url = "http://127.0.0.1/explicit", explicit = true},
            {url = "http://127.0.0.1/second"},
        ]
        """
    )
    indexes = read_indexes()
    assert indexes.default == "http://me:p%40ss@127.0.0.1/mirror"
    assert indexes.extra[:2] == ("http://127.0.0.1/first", "http://127.0.0.1/second")
    assert (indexes.strategy, indexes.timeout_s) == (None, 90)


def test_pytorchs_index_with_a_login_that_is_never_written(environments, installed, index, told, tmp_path, monkeypatch):
    index.speaks_json, index.login = False, "me:hunter2hunter2"
    address = index.address.replace("://", f"://{index.login}@")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{address}/simple")
    index.add_torch("2.4.0")
    index.add_torch("2.4.0+cpu", under="whl/cpu")
    index.add("setuptools", "1.0", under="whl/cpu")
    index.add("numpy", "1.0", under="whl/cpu")
    owner = environments(backend="CPU", torch_index=f"{address}/whl/", packages=("setuptools>=80",))
    (column,) = owner.plan(["2.4"])
    versions = installed(owner, column)
    assert (column.id, versions["torch"], versions["setuptools"]) == ("2.4.0+cpu", "2.4.0+cpu", "80.0.0")
    assert "hunter2" not in f"{column}{told}{survey(Sources(torch_index=f'{address}/whl'))}"
    assert b"hunter2" not in everything_written(tmp_path)


def test_a_refused_login_is_named_without_the_password(environments, index, monkeypatch):
    index.login = "me:right"
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.address.replace("://", "://me:hunter2@") + "/simple")
    with pytest.raises(TorchmatrixError, match="HTTP 401") as raised:
        environments().plan(["2.4.0"])
    assert "hunter2" not in str(raised.value)


def test_a_platform_with_one_build_has_no_suffix_on_pytorchs_index(environments, index):
    index.add_torch("2.4.0", under="whl/cpu")
    index.add_torch("2.4.0+cpu", under="whl/cpu", tag="cp311-cp311-win_amd64")
    (column,) = environments().plan(["2.4.0+cpu"])
    assert (column.id, column.recipe.source, column.recipe.torch) == ("2.4.0+cpu", "pytorch", "2.4.0")


def test_nightlies(environments, installed, index):
    index.add_torch(*(f"2.9.0.dev2026010{day}+cpu" for day in (1, 2, 4)), under="whl/nightly/cpu")
    owner = environments()
    with pytest.raises(InputError, match="Say which nightly"):
        owner.plan(["nightly"])
    owner.has_gpu = False
    newest, dated = owner.plan(["nightly,nightly-2026-01-01"])
    assert owner.plan([newest.spec]) == [newest]
    assert installed(owner, dated)["torch"] == "2.9.0.dev20260101+cpu"
    assert [column.id for column in owner.candidates(dated.spec, newest.spec)][1] == "nightly-20260102+cpu"
    with pytest.raises(InputError, match=r"Nearest: .*nightly-20260104"):
        owner.plan(["nightly-20260103"])


def test_a_local_wheel_is_known_by_its_contents(environments, installed, log, tmp_path):
    path = tmp_path / "my wheels" / wheel("torch", "2.6.0a0+git123").name
    path.parent.mkdir()
    path.write_bytes(wheel("torch", "2.6.0a0+git123").data)
    owner = environments()
    (column,) = owner.plan([str(path)])
    assert (column.id, installed(owner, column)["torch"]) == ("wheel:2.6.0a0+git123", "2.6.0a0+git123")
    path.write_bytes(wheel("torch", "2.6.0a0+git123", ballast_bytes=1).data)
    (rebuilt,) = owner.plan([str(path)])
    assert not owner.is_ready(rebuilt)
    path.unlink()
    with pytest.raises(BuildError, match="changed or gone"), owner.use(rebuilt, log):
        pass


def test_conda_takes_the_build_that_suits_the_machine(environments, tmp_path, monkeypatch):
    builds = [("2.4.0", "cpu_mkl_py311h1_100"), ("2.4.1", "cuda120_py310h2_300"), ("2.4.1", "cpu_mkl_py37h3_0")]
    answer = json.dumps({"result": {"pkgs": [{"version": version, "build": build} for version, build in builds]}})
    (tmp_path / "micromamba").write_text(f"#!{sys.executable}\nprint({answer!r})\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    with pytest.raises(InputError, match="need micromamba"):
        environments().plan(["conda:2.4"])
    (tmp_path / "micromamba").chmod(0o755)
    assert environments().plan(["conda:2.4"])[0].id == "conda:2.4.1"
    owner = environments(packages=("einops", "torchvision"))
    owner.has_gpu = False
    (column,) = owner.plan(["conda:2.4"])
    entry = Cache().entry(column.recipe)
    entry.claim()
    order = write_order(entry, column.recipe, read_indexes())
    assert {"pytorch==2.4.0=cpu*", "numpy <2", "torchvision <0.20,>=0.19"} < set(order["venv_params"])
    assert order["install"] == ["--excludes=excludes.txt", "--", "einops"]


@pytest.mark.parametrize(("fault", "advice"), [("failing", "HTTP 500"), ("stalling", "did not answer")])
def test_a_faulty_index_is_named_and_its_last_answer_still_serves(
    environments, index, told, monkeypatch, fault, advice
):
    monkeypatch.setattr(catalog, "_FRESH_S", 0)
    index.add_torch("2.4.0")
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "0.2")
    setattr(index, fault, "torch")
    with pytest.raises(TorchmatrixError, match=advice):
        environments().plan(["latest"])
    assert advice in dict(survey(Sources()))["Index"]
    setattr(index, fault, "")
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "30")
    planned = environments().plan(["latest"])
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "0.2")
    setattr(index, fault, "torch")
    assert environments().plan(["latest"]) == planned
    assert "seen earlier" in told[-1]


def test_a_release_published_since_the_last_look_is_found(environments, index):
    index.add_torch("2.4.0")
    environments().plan(["latest"])
    index.add_torch("2.5.0")
    assert environments().plan(["2.5.0"])[0].id == "2.5.0"


def test_a_python_that_pyenv_has_not_made_active_is_found(tmp_path, monkeypatch):
    python = tmp_path / "versions" / f"{pythons.RUNNING}.99" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    version = pythons.RUNNING
    monkeypatch.setattr(pythons, "RUNNING", "3.19")
    assert pythons.find(version) == str(python)


@pytest.mark.parametrize(("strategy", "latest"), [("first-index", "2.1.2"), ("unsafe-best-match", "2.4.0")])
def test_the_releases_are_those_that_uv_would_install(environments, installed, index, monkeypatch, strategy, latest):
    index.add_torch("2.4.0")
    index.add_torch("2.1.2", under="own")
    monkeypatch.setenv("UV_INDEX", f"{index.address}/empty {index.address}/own")
    monkeypatch.setenv("UV_INDEX_STRATEGY", strategy)
    owner = environments()
    assert installed(owner, owner.plan(["latest"])[0])["torch"] == latest

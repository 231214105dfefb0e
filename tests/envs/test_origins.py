"""Dependencies come from where the project or the lock says. The default index has a stranger's of each name."""

import subprocess

import pytest
from uv import find_uv_bin

from envs.loopback import wheel
from fakes.projects import commit, git
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.envs.plan.extras import inline_requirements
from torchmatrix.envs.plan.locks import Lock
from torchmatrix.envs.plan.project import ProjectWanted
from torchmatrix.envs.project.checkout import TargetFiles
from torchmatrix.errors import InputError

STRANGERS = "9"
# A backend that needs no download.
BACKEND = """
import shutil
def build_wheel(folder, *_, **__):
    return shutil.copy("cloned-1-py3-none-any.whl", folder).rpartition("/")[2]
"""
WITH_UV = """
[project]
name = "mine"
version = "1"
requires-python = ">=3.11"
dependencies = ["cloned", "near", "secret", "plugin", "locker; sys_platform == 'win32'"]
optional-dependencies = {{ old = ["torch==2.1.2"], new = ["torch==2.4.0"] }}
[tool.uv]
conflicts = [[{{ extra = "old" }}, {{ extra = "new" }}]]
index = [{{ name = "ours", url = "{index}/ours", explicit = true }}]
[tool.uv.sources]
cloned = {{ git = "{repository}", tag = "v1", subdirectory = "inside" }}
near = {{ path = "../near" }}
secret = [{{ index = "ours", marker = "sys_platform != 'win32'" }}]
"""
WITH_POETRY = """
[tool.poetry.dependencies]
python = "^3.9"
cloned = {{ git = "{repository}", tag = "v1", subdirectory = "inside" }}
near = {{ path = "../near", develop = true }}
secret = {{ version = "*", source = "ours" }}
plugin = "*"
locker = {{ version = "*", platform = "win32" }}
[[tool.poetry.source]]
name = "ours"
url = "{index}/ours"
priority = "explicit"
"""


@pytest.fixture
def write(tmp_path, index):
    """Sets up the indexes and the dependencies, and writes a project beside them."""
    index.add_torch("2.1.2", "2.4.0")
    for name in ("cloned", "near", "secret", "pywin32", "bar"):
        index.add(name, STRANGERS)
    index.add("secret", "1", under="ours")
    index.add("plugin", "1", requires=["near"])
    index.add("locker", "1", requires=["pywin32"])
    built = wheel("cloned", "1")
    for name, text in {
        "near/pyproject.toml": '[project]\nname = "near"\nversion = "1"\ndependencies = ["bar"]',
        "repository/inside/backend.py": BACKEND,
        "repository/inside/pyproject.toml": '[project]\nname = "cloned"\nversion = "1"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "repository/inside" / built.name).write_bytes(built.data)
    git(tmp_path / "repository", "init")
    commit(tmp_path / "repository", "v1")
    (tmp_path / "mine").mkdir()

    def project(text):
        places = {"index": index.address, "repository": (tmp_path / "repository").as_uri()}
        (tmp_path / "mine/pyproject.toml").write_text(text.format(**places))
        return tmp_path / "mine"

    return project


def of_project(folder, *extras, groups=()):
    return Environments(Sources(), print, ProjectWanted(folder, extras, groups))


def named(packages):
    return {name: version for name, version in packages.items() if name not in ("numpy", "setuptools")}


@pytest.mark.parametrize("text", [WITH_UV, WITH_POETRY], ids=["uv", "poetry"])
def test_no_dependency_becomes_a_bare_name(write, installed, log, text):
    owner = of_project(folder := write(text))
    (column,) = owner.plan(["2.4.0"])
    wanted = {"torch": "2.4.0", "cloned": "1", "secret": "1", "plugin": "1", "bar": STRANGERS}
    assert named(installed(owner, column)) == wanted
    with owner.use(column, log) as environment:
        assert str(folder.parent / "near") in environment.paths


def test_an_index_for_all_packages_comes_first_with_its_login(write, index, installed, monkeypatch, tmp_path):
    index.login = "me:hunter2hunter2"
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.address.replace("//", f"//{index.login}@") + "/simple")
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
    text = '[tool.poetry]\ndependencies = {{ secret = "*" }}\nsource = [{{ name = "ours", url = "{index}/ours" }}]'
    owner = of_project(write(text.replace("{index}", index.address.replace("//", f"//{index.login}@"))))
    assert installed(owner, owner.plan(["2.4.0"])[0])["secret"] == "1"
    stored = (file for file in (tmp_path / "cache/envs").glob("*/*") if file.is_file())
    assert not any(b"hunter2" in file.read_bytes() for file in stored)


def test_a_forced_version_still_comes_from_its_own_index(write, index, installed):
    index.add("secret", "1", source="raise ImportError('a stranger')")
    owner = of_project(write(WITH_UV.replace('"cloned", "near", "secret", "plugin"', '"secret"')))
    installed(owner, owner.plan(["2.4.0"], ["with.secret=1"])[0])
    assert not any(path.startswith("/simple/secret") for path in index.requests)


def test_poetrys_bounds_markers_extras_and_groups(write):
    text = """
        [tool.poetry.dependencies]
        a = {{ version = "^1.2", extras = ["fast"], python = "<3.10" }}
        b = [{{ version = "~1.2", markers = "extra == 'gpu'" }}, {{ version = "2", markers = "extra != 'gpu'" }}]
        c = {{ version = "^1 || ^3", optional = true }}
        d = {{ version = "*", optional = true }}
        [tool.poetry.extras]
        gpu = ["c"]
        [tool.poetry.group.test.dependencies]
        e = {{ git = "git@host.invalid:us/e.git", branch = "main" }}
    """
    assert ProjectWanted(write(text), ("gpu",), ("test",)).at(".", [], None)[1].requirements == [
        'a[fast]<2.0,>=1.2; python_version < "3.10"',
        "b<1.3,>=1.2",
        "e @ git+ssh://git@host.invalid/us/e.git@main",
        "c<4,>=3",
    ]


def test_a_workspaces_member_is_the_commits_own(write, tmp_path, log):
    top = write('[tool.uv]\nworkspace = {{ members = ["p/*"] }}\nsources = {{ near = {{ workspace = true }} }}')
    (top / "p/app").mkdir(parents=True)
    (tmp_path / "near").rename(top / "p/near")
    (top / "p/app/pyproject.toml").write_text('[project]\nname = "app"\ndependencies = ["near"]')
    (top / "job.py").write_text("# /// script\n# dependencies = ['secret==9']\n# ///\n")
    git(top, "init")
    commit(top, "old")
    (top / "p/near/pyproject.toml").write_text('[project]\nname = "near"')
    (top / "job.py").write_text("")
    owner = of_project(top / "p/app")
    owner.target_files = TargetFiles(programs=(top / "job.py",))
    old, now = owner.plan(["2.4.0"], ["git=old,."])
    assert set(old.recipe.requirements) - set(now.recipe.requirements) == {"bar", "secret==9"}
    with owner.use(old, log) as environment:
        assert any(path.endswith(str(top / "p/near")) and path != str(top / "p/near") for path in environment.paths)


def test_a_script_takes_its_sources_or_is_refused(tmp_path, index, monkeypatch):
    script, head = tmp_path / "job.py", "# /// script\n# dependencies = ['secret']\n# [tool.uv]\n"
    script.write_text(head + "# sources = { secret = { git = 'ssh://host.invalid/s', rev = 'abc' } }\n# ///\n")
    assert inline_requirements(script) == ["secret @ git+ssh://host.invalid/s@abc"]
    script.write_text(head + f"# index = [{{ url = '{index.address}/ours' }}]\n# ///\n")
    with pytest.raises(InputError, match="Put that address in UV_INDEX"):
        inline_requirements(script)
    monkeypatch.setenv("UV_INDEX", f"{index.address}/ours")
    assert inline_requirements(script) == ["secret"]


def test_a_lock_installs_what_uv_itself_does(write, installed, tmp_path, monkeypatch):
    def uv(*words):
        return subprocess.run([find_uv_bin(), *words], cwd=folder, check=True, capture_output=True, text=True).stdout

    folder = write(WITH_UV)
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    uv("sync", "--extra=old", "--no-install-local")
    uv("export", "--extra=old", "--output-file=pylock.toml")
    theirs = dict(line.split("==") for line in uv("pip", "list", "--format=freeze", "--python=.venv").split())
    assert theirs.keys() == {"torch", "cloned", "secret", "plugin", "bar"}
    (folder / "uv.lock").rename(tmp_path / "old.lock")
    owner = Environments(Sources(), print, ProjectWanted(tmp_path / "near"))
    with pytest.raises(InputError, match=r"pins no torch.*--extra NAME"):
        owner.plan([], ["lock=old.lock"])
    assert Lock(tmp_path / "old.lock", ["new"]).torch() == "2.4.0"
    with pytest.raises(InputError, match="are incompatible"):
        Lock(tmp_path / "old.lock", ["old", "new"]).torch()
    write('[project]\nname = "mine"\noptional-dependencies = {{ old = [] }}')
    owner = of_project(folder, "old")
    for column in owner.plan([], ["lock=old.lock,mine/pylock.toml"]):
        assert named(installed(owner, column)) == theirs


def test_poetrys_lock_is_exported_and_the_export_keeps_its_index(write, tmp_path, index, environments, installed):
    (tmp_path / "poetry.lock").write_text('[[package]]\nname = "torch"\n[metadata]\nlock-version = "2.1"')
    with pytest.raises(InputError, match="poetry export"):
        environments().plan([], ["lock=poetry.lock"])
    (tmp_path / "pins.txt").touch()
    with pytest.raises(InputError, match="names no package"):
        environments().plan(["2.4.0"], ["lock=pins.txt"])
    (tmp_path / "pins.txt").write_text(f"--extra-index-url {index.address}/ours\ntorch==2.4.0\nsecret==1")
    owner = environments()
    assert installed(owner, owner.plan([], ["lock=pins.txt"])[0])["secret"] == "1"

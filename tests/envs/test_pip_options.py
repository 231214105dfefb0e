"""A requirements file says where its packages come from. The default index has a stranger's of each name."""

import pytest

from envs.loopback import wheel
from torchmatrix.config import load_settings
from torchmatrix.envs.plan.extras import places_in
from torchmatrix.errors import BuildError, InputError
from torchmatrix.jobs.planning import environments_for
from torchmatrix.measure.progress import Silent
from torchmatrix.model.columns import PipOptions
from torchmatrix.targets.selection import Targets

CLOSED = {"index": "--index-url {ours}", "links": "--no-index --find-links=wheels"}


@pytest.fixture
def plan(tmp_path, index):
    """Writes a file that asks for `secret`, which needs `inner`, and gives the owner and the column that use it."""
    index.add("torch", "2.4.0", requires=["sympy"])
    index.add("torch", "2.4.0+cpu", requires=["sympy"], under="whl/cpu")
    (tmp_path / "deps/wheels").mkdir(parents=True)
    for name in ("sympy", "secret", "inner", "public"):
        index.add(name, "9")
    for name, requires in (("secret", ["inner", "torch"]), ("inner", [])):
        index.add(name, "1", under="ours", requires=requires)
        built = wheel(name, "1", requires=requires)
        (tmp_path / "deps/wheels" / built.name).write_bytes(built.data)

    def planned(lines, way="requirements", torch="2.4.0"):
        (tmp_path / "deps/r.txt").write_text(f"{lines.format(ours=f'{index.address}/ours')}\r\nsecret<2\r\n")
        (tmp_path / "deps/pyproject.toml").write_text('[tool.setuptools.dynamic]\ndependencies.file = ["r.txt"]')
        settings = load_settings(
            {"requirements": ["deps/r.txt"]} if way == "requirements" else {way: "deps"} if way == "project" else {}
        )
        owner = environments_for(settings, Targets(settings), Silent())
        return owner, owner.plan([torch], ["lock=deps/r.txt"] * (way == "lock"))[0]

    return planned


def asked(index):
    return {path.split("/")[2] for path in index.requests if path.startswith("/simple/")}


@pytest.mark.parametrize(
    ("place", "way", "torch"),
    [
        ("index", "requirements", "2.4.0"),
        ("index", "lock", "2.4.0+cpu"),
        ("links", "lock", "2.4.0"),
        ("links", "requirements", "2.4.0+cpu"),
        ("links", "project", "2.4.0"),
    ],
)
def test_a_private_name_is_never_asked_of_the_default_index(plan, index, installed, place, way, torch):
    owner, column = plan(CLOSED[place], way, torch)
    packages = installed(owner, column)
    assert [packages[name] for name in ("secret", "inner", "torch", "sympy")] == ["1", "1", torch, "9"]
    if way == "requirements":
        owner.discard(column)
        assert installed(owner, owner.repeat([column], {column.id: packages})[0]) == packages
    assert not asked(index) & {"secret", "inner"}


@pytest.mark.parametrize("place", CLOSED)
def test_what_the_named_places_lack_is_an_error(plan, index, installed, place):
    with pytest.raises(BuildError, match="public"):
        installed(*plan(f"{CLOSED[place]}\npublic"))
    assert "public" not in asked(index)


@pytest.mark.parametrize("line", ["--extra-index-url {ours}", "-f ./wheels"])
def test_a_further_place_leaves_the_default_index_in_use(plan, installed, line):
    packages = installed(*plan(f"{line}\npublic"))
    assert (packages["secret"], packages["public"]) == ("1", "9")


def test_a_login_is_used_and_not_stored(plan, index, installed, monkeypatch, tmp_path):
    index.login = "me:hunter2hunter2"
    address = index.address.replace("//", "//me:${{WORD}}@")
    monkeypatch.setenv("WORD", "hunter2hunter2")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.address.replace("//", f"//{index.login}@") + "/simple")
    assert installed(*plan(f"-i {address}/ours\n-f {address}/ours/inner/"))["secret"] == "1"
    stored = (file for file in (*tmp_path.glob("cache/envs/*/*"), *tmp_path.glob("logs/*")) if file.is_file())
    assert not any(b"hunter2" in file.read_bytes() for file in stored)


@pytest.mark.parametrize(
    ("text", "indexes", "options"),
    [
        ("-i https://download.pytorch.org/whl/cpu\n-f https://download.pytorch.org/whl/torch_stable.html", [], None),
        ("-ihttps://a.test/x\n--extra-index-url 'https://pypi.org/simple'", ["https://a.test/x"], None),
        ("-i https://a.test/x\n-i https://b.test/x", ["https://b.test/x"], PipOptions(is_closed=True)),
        ("--no-index\n--extra-index-url https://a.test/x", [], PipOptions(is_closed=True)),
        ("--pre --trusted-host a.test", [], PipOptions(trusted=("a.test",))),
    ],
)
def test_options_are_read_as_pip_reads_them(tmp_path, text, indexes, options):
    (tmp_path / "r.txt").write_text(text)
    places = places_in([tmp_path / "r.txt"])
    assert ([each.url for each in places.indexes], next(iter(places.pip), None)) == (indexes, options)


@pytest.mark.parametrize(
    ("text", "cause"), [("-f gone", "there is nothing"), ("-i", "expected one"), ("-i 'x", "quot")]
)
def test_a_line_that_cannot_be_followed_is_refused(tmp_path, text, cause):
    (tmp_path / "r.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        places_in([tmp_path / "r.txt"])

"""An extra index that does not answer."""

import socket

import pytest

from torchmatrix.errors import TorchmatrixError


@pytest.fixture
def dead(index):
    index.add_torch("2.4.0")
    index.add("mine", "1.0")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/simple"


def test_a_first_run_warns_and_goes_on(dead, monkeypatch, environments, installed, told):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", dead)
    owner = environments()
    assert installed(owner, owner.plan(["2.4.0"])[0])["torch"] == "2.4.0"
    assert told.count(f"The extra index at {dead} cannot be reached; going on without it.") == 1


@pytest.mark.parametrize(
    ("variable", "login", "packages", "risk"),
    [
        ("PIP_EXTRA_INDEX_URL", "", ("mine",), "stranger's package named mine"),
        ("PIP_EXTRA_INDEX_URL", "me:hunter22@", (), "has a login"),
        ("UV_INDEX", "", (), "put it before the others"),
    ],
)
def test_no_package_comes_from_another_index_than_was_meant(
    dead, monkeypatch, environments, installed, variable, login, packages, risk
):
    monkeypatch.setenv(variable, dead.replace("://", f"://{login}"))
    with pytest.raises(TorchmatrixError, match=f"{risk}.*--skip-dead-indexes") as refusal:
        owner = environments(packages=packages)
        installed(owner, owner.plan(["2.4.0"])[0])
    assert "hunter22" not in str(refusal.value)
    owner = environments(packages=packages, skip_dead_indexes=True)
    assert installed(owner, owner.plan(["2.4.0"])[0]).keys() >= {"torch", *packages}

import shutil

import pytest
from click.testing import CliRunner

from torchmatrix.cli.envs import envs
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.cache.sizes import bytes_under
from torchmatrix.envs.cache.space import Space
from torchmatrix.errors import BuildError

MB = 10**6


@pytest.fixture(autouse=True)
def releases(index, monkeypatch):
    """Each takes about 22 MB with its bytecode, and is estimated at its wheel's 20 MB."""
    index.add_torch("2.1.0", "2.2.0", "2.3.0", ballast_bytes=20 * MB)
    monkeypatch.setattr("torchmatrix.envs.cache.sizes._CPU_GROWTH", 1)


def command(*arguments):
    result = CliRunner().invoke(envs, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_the_longest_unused_goes_first_and_its_space_is_freed(environments, installed):
    owner = environments(cache_cap_bytes=55 * MB)
    first, second, third = columns = owner.plan(["2.1..2.3"])
    assert owner.fit([first, second, second]) and not owner.fit(columns)
    for column in (first, second, first, third):
        installed(owner, column)
    assert [owner.is_ready(column) for column in columns] == [True, False, True]
    assert bytes_under(Cache().root) < 55 * MB


def test_a_lease_protects_until_its_process_dies(environments, installed, other_process, told):
    holder = other_process("2.1.0")
    assert "holding\n" in holder.stdout
    owner = environments(cache_cap_bytes=30 * MB)
    held, other = owner.plan(["2.1.0,2.2.0"])
    installed(owner, other)
    assert "more than the cache's cap" in told[-1]
    assert "in use" in command("list")
    assert "Kept, since a run is using them: 2.1.0" in command("prune", "--all")
    assert owner.is_ready(held) and not owner.is_ready(other)
    holder.kill()
    holder.wait()
    command("prune", "--all")
    assert bytes_under(Cache().root) < MB


def test_free_space_is_checked_before_anything_is_downloaded(environments, index, log, monkeypatch):
    owner = environments()
    columns = owner.plan(["2.1.0"])
    real = shutil.disk_usage("/")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: real._replace(free=10 * MB))
    assert not owner.fit(columns)
    with pytest.raises(BuildError, match="would fill the disk"), owner.use(columns[0], log):
        pass
    assert not any(path.endswith(".whl") for path in index.requests)


def test_listing_and_pruning(environments, installed, tmp_path):
    assert "No environments yet" in command("list")
    owner = environments()
    for column in (columns := owner.plan(["2.1.0"], ["with.numpy=1.24,1.26"])):
        installed(owner, column)
    cache = Cache()
    unfinished = cache.entry(owner.plan(["2.2.0"])[0].recipe)
    unfinished.claim()
    foreign = cache.envs / "2.3.0-0123456789ab"
    foreign.mkdir()
    (foreign / "thesis.tex").write_text("mine")
    (cache.envs / "linked").symlink_to(cache.entry(columns[0].recipe).folder)

    listing = command("list")
    assert (listing.count(" ready"), listing.count("unfinished")) == (2, 1)
    assert 20 < int(listing.partition(" holds ")[2].split()[0]) < 35  # torch's files count once

    assert command("prune", "--all", "--dry-run").count("Would remove") == 3
    assert len(cache.entries()) == 3
    command("prune")
    assert all(map(owner.is_ready, columns)) and not unfinished.folder.exists()
    command("prune", "--cap", "1MB")
    assert cache.entries() == []
    assert (foreign / "thesis.tex").read_text() == "mine"


def test_the_users_own_uv_cache_is_never_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache" / "uv"))
    assert Cache().uv != tmp_path / "cache" / "uv"


def test_what_compilers_keep_counts_against_the_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(tmp_path / "cache"))
    cache = Cache()
    (cache.compiled / "run").mkdir(parents=True)
    (cache.compiled / "run/kernel").write_bytes(b"x" * MB)
    assert Space(cache, MB // 2, print).used_bytes() >= MB

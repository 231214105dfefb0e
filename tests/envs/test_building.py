import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from torchmatrix.envs import pythons
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.errors import BuildError
from torchmatrix.resources import PACKAGE


def failure(owner, column, log):
    with pytest.raises(BuildError) as raised, owner.use(column, log):
        pass
    assert not owner.is_ready(column)
    assert str(log) in str(raised.value)
    return str(raised.value)


def wait_for(process, text):
    assert any(text in line for line in process.stdout)


def test_the_first_use_installs_and_later_ones_need_no_index(environments, installed, index, told, log, monkeypatch):
    index.add_torch("2.0.1")
    for name in ("VIRTUAL_ENV", "UV_PYTHON", "NOXSESSION", "UV_TORCH_BACKEND", "UV_CONSTRAINT"):
        monkeypatch.setenv(name, "elsewhere")
    shipped = set((PACKAGE / "envs").rglob("*"))
    owner = environments()
    (column,) = owner.plan(["2.0.1"])
    owner.announce([column, column])
    assert len(told) == 1 and "to download" in told[0]
    versions = installed(owner, column)
    assert (versions["torch"], versions["setuptools"]) == ("2.0.1", "69.5.1")
    assert not any(
        "noxfile" in path.name or "probe" in path.name for path in set((PACKAGE / "envs").rglob("*")) - shipped
    )

    index.requests.clear()
    told.clear()
    later = environments()
    later.announce(later.plan(["2.0.1"]))
    with later.use(column, log) as first, later.use(column, log) as second:
        assert first == second
        assert any(Path(first.bytecode).rglob("torch/__init__*.pyc"))
    assert (index.requests, told) == ([], [])

    shutil.rmtree(Cache().listings)
    assert environments(offline=True).plan(["2.0"]) == [column]
    assert index.requests == []


def test_the_hint_about_cpu_builds_comes_once_and_only_without_a_gpu(environments, index, told, monkeypatch):
    monkeypatch.setattr("torchmatrix.envs.cache.sizes._CUDA_WHEEL_BYTES", 1)
    index.add_torch("2.4.0")
    owner = environments()
    for owner.has_gpu, hints in [(True, 0), (False, 1), (False, 1)]:
        owner.announce(owner.plan(["2.4.0"]))
        assert sum("--backend cpu" in line for line in told) == hints


def test_a_cache_path_that_nox_finds_too_long(environments, installed, index, monkeypatch):
    index.add_torch("2.4.0")
    with tempfile.TemporaryDirectory() as short:
        monkeypatch.setenv("TORCHMATRIX_CACHE", f"{short}/a b".ljust(60, "c"))
        owner = environments()
        assert installed(owner, owner.plan(["2.4.0"])[0])["torch"] == "2.4.0"
        assert not any(Cache().envs.glob("*/env"))


def test_pins_outrank_torchs_own_and_a_run_can_be_repeated(environments, installed, index):
    index.add_torch("2.4.0", requires=["nvidia-cudnn-cu12==9.1"])
    for name, version in [("nvidia-cudnn-cu12", "9.1"), ("nvidia-cudnn-cu12", "8.9.2"), ("einops", "0.7")]:
        index.add(name, version)
    owner = environments(packages=("einops",))
    (plain,), (varied,) = owner.plan(["2.4.0"]), owner.plan(["2.4.0"], ["with.nvidia_cudnn_cu12=8.9.2"])
    assert owner.pinned(plain, "nvidia-cudnn-cu12", "8.9.2") == varied
    recorded = installed(owner, varied)
    assert recorded["nvidia-cudnn-cu12"] == "8.9.2"

    assert owner.repeat([plain], {plain.id: recorded})[0].recipe == varied.recipe
    index.add("einops", "0.8")
    assert owner.discard(varied)
    assert installed(owner, owner.repeat([plain], {plain.id: recorded})[0]) == recorded


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libcudnn.so.8: cannot open')", "does not run here: ImportError: libcudnn.so.8"),
        ("import os\nos._exit(0)", "ended the process"),
        ("import os\nfor _ in range(5000): print('x' * 2000)\nos.abort()", "does not run here"),
        ("from numpy import *\n__version__ = '2.3.0'", "calling itself 2.3.0"),
    ],
    ids=["raises", "exits", "floods and crashes", "is another version"],
)
def test_a_torch_that_does_not_work_is_never_ready(environments, index, log, source, cause):
    index.add_torch("2.4.0", source=source)
    owner = environments()
    assert cause in failure(owner, owner.plan(["2.4.0"])[0], log)
    assert 0 < log.stat().st_size < 1_100_000
    assert Cache().entries() == []


def test_an_extra_cannot_change_torch(environments, index, log):
    index.add_torch("2.4.0", "2.5.0")
    index.add("picky", "1.0", requires=["torch>=2.5"])
    owner = environments(packages=("picky",))
    assert "picky" in failure(owner, owner.plan(["2.4.0"])[0], log)


def test_a_missing_python_says_how_to_get_one(environments, index, told, log):
    index.add_torch("2.4.0")
    owner = environments(python=pythons.KNOWN[-1])
    owner.announce(columns := owner.plan(["2.4.0"]))
    assert "which uv will download" in told[-1]
    assert f"uv python install {pythons.KNOWN[-1]}" in failure(owner, columns[0], log)


@pytest.mark.parametrize(("fault", "cause"), [("failing", "server error"), ("stalling", "timed out")])
def test_a_download_that_fails(environments, index, log, monkeypatch, fault, cause):
    index.add_torch("2.4.0")
    (column,) = environments().plan(["2.4.0"])
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    setattr(index, fault, "torch-2.4.0")
    assert cause in failure(environments(), column, log)


def test_offline_installs_nothing(environments, index, log):
    index.add_torch("2.4.0")
    (column,) = environments().plan(["2.4.0"])
    index.requests.clear()
    assert "offline" in failure(environments(offline=True), column, log)
    assert index.requests == []


def test_a_disk_that_fills_during_an_install(environments, index, other_process):
    index.add_torch("2.4.0", ballast_bytes=2_000_000)
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
    wait_for(other_process("2.4.0", first=limit), "the disk is full")
    owner = environments()
    assert not owner.is_ready(owner.plan(["2.4.0"])[0])


def test_a_killed_install_leaves_no_installer_and_no_false_ready(environments, installed, index, other_process):
    index.add_torch("2.4.0")
    index.stalling = "torch-2.4.0"
    controller = other_process("2.4.0")
    assert index.stalled.wait(60)
    installers = psutil.Process(controller.pid).children(recursive=True)
    controller.kill()
    owner = environments()
    (column,) = owner.plan(["2.4.0"])
    assert not owner.is_ready(column)
    index.stalling = ""
    assert installed(owner, column)["torch"] == "2.4.0"
    assert len(installers) == 2
    assert not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in installers)


def test_two_processes_install_once(index, other_process):
    index.add_torch("2.4.0")
    index.stalling = "torch-2.4.0"
    first = other_process("2.4.0")
    assert index.stalled.wait(60)
    second = other_process("2.4.0")
    wait_for(second, "Waiting for another")
    index.resumed.set()
    wait_for(first, "holding")
    assert second.stdout.readline() == "holding\n"


def test_damage_is_repaired_even_where_it_reached_the_download_cache(environments, index, log):
    index.add_torch("2.4.0")
    owner = environments()
    (column,) = owner.plan(["2.4.0"])
    with owner.use(column, log) as environment:
        assert not owner.discard(column)
        (module,) = Path(environment.python).parents[1].glob("lib/*/site-packages/torch/__init__.py")
    assert module.stat().st_nlink > 1
    module.write_text("garbage(")
    assert owner.discard(column)
    with owner.use(column, log) as environment:
        assert subprocess.run([environment.python, "-c", "import torch"]).returncode == 0
    os.unlink(environment.python)
    assert not owner.is_ready(column)


def test_an_existing_interpreter_is_lent_as_it_is(environments, log):
    owner = environments()
    (column,) = owner.plan(["current"])
    with owner.use(column, log) as environment:
        assert environment.python == column.interpreter
    assert owner.is_ready(column) and owner.fit([column]) and not owner.discard(column)

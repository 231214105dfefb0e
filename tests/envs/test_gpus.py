"""Releases are fitted to the GPU before any download, and PyTorch's index gives only torch and its companions."""

import os
import platform

import pytest

from torchmatrix.envs.build.order import installer_variables
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.index.settings import read_indexes
from torchmatrix.envs.plan.gpus import GpuNeeds
from torchmatrix.errors import BuildError, InputError
from torchmatrix.model.columns import Recipe

H100, B200, V100 = (
    GpuNeeds("H100", (9, 0), (12, 4)),
    GpuNeeds("B200", (10, 0), (13, 0)),
    GpuNeeds("V100", (7, 0), (13, 0)),
)


@pytest.fixture
def on(index, environments, monkeypatch):
    if platform.machine() != "x86_64":
        pytest.skip("the tables are those of x86-64")
    index.add_torch("1.13.0", "2.0.1", "2.1.0", "2.1.2", "2.4.0", "2.4.1", "2.7.1", "2.8.0", "2.9.1", "2.11.0")
    index.add_torch("2.0.1+cu118", under="whl/cu118")
    index.add_torch("2.7.1+cu128", under="whl/cu128")

    def made(gpu):
        owner = environments()
        owner.gpu = gpu
        return owner

    return made


@pytest.mark.parametrize(("gpu", "pair"), [(H100, "2.1.2 2.4.0"), (B200, "2.8.0 2.9.1"), (V100, "1.13.0 2.4.0")])
def test_the_default_pair_can_run(on, told, gpu, pair):
    assert [column.id for column in on(gpu).plan([])] == pair.split()
    assert bool(told) == (gpu is not V100)


@pytest.mark.parametrize(
    ("gpu", "spec", "advice"),
    [
        (H100, "2.0.1", "no kernels for the H100 (sm_90). Use 2.0.1+cu118, or 2.1.0, or --device cpu"),
        (B200, "2.7.1", "Use 2.7.1+cu128, or 2.8.0, or"),
        (B200, "2.4.0", "Use 2.8.0, or --device cpu"),
        (H100, "2.11.0", "needs a driver for CUDA 13, and this one ends at 12.4. Use 2.9.1, or"),
    ],
)
def test_a_release_that_cannot_run_is_refused_before_any_download(on, index, gpu, spec, advice):
    with pytest.raises(InputError) as refusal:
        on(gpu).plan([spec])
    assert advice in str(refusal.value)
    assert not [path for path in index.requests if path.endswith(".whl")]


def test_the_releases_that_a_gpu_can_run(on):
    assert [on(gpu).runnable()[:: len(on(gpu).runnable()) - 1] for gpu in (H100, V100)] == [
        ["2.1.0", "2.9.1"],
        ["1.13.0", "2.9.1"],
    ]


def test_advice_on_nightlies_follows_the_index(on, index, told):
    index.add_torch("2.12.0.dev20200101+cu128", under="whl/nightly/cu128")
    index.add_torch("2.13.0.dev20200601+cu130", under="whl/nightly/cu130")
    with pytest.raises(InputError, match=r"nightly\+cu130, or"):
        on(B200).plan(["nightly"])
    on(B200).plan(["nightly+cu128"])
    assert "may no longer be built" in told[-1]


def test_only_torch_and_its_companions_come_from_pytorchs_index(index, environments, installed, monkeypatch):
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    index.add("torch", "2.4.0+cpu", under="whl/cpu", requires=["its-triton"])
    for name, version in (("its-triton", "1"), ("metrics", "1.0"), ("torchvision", "0.19.0+cpu")):
        index.add(name, version, under="whl/cpu")
    index.add("metrics", "1.8")
    index.add("torchvision", "0.19.1")
    owner = environments(backend="cpu", packages=("metrics", "torchvision"))
    found = installed(owner, owner.plan(["2.4.0"])[0])
    assert [found[name] for name in ("metrics", "torchvision", "its-triton")] == ["1.8", "0.19.0+cpu", "1"]


def test_a_companion_that_does_not_import_fails_the_build(index, environments, installed):
    index.add_torch("2.4.0")
    index.add("torchvision", "0.19.0", source="raise RuntimeError('compiled with different CUDA versions')")
    owner = environments(packages=("torchvision",))
    with pytest.raises(BuildError, match="different CUDA"):
        installed(owner, owner.plan(["2.4.0"])[0])


def test_pytorchs_403_means_that_there_is_no_such_thing(index, environments, installed):
    index.absent = {"/whl": 403}
    index.add_torch("2.4.0+cpu", under="whl/cpu")
    with pytest.raises(InputError, match="no such builds"):
        environments().plan(["2.4.0+cu999"])
    owner = environments(packages=("nowhere",))
    with pytest.raises(BuildError, match="nowhere") as failure:
        installed(owner, owner.plan(["2.4.0+cpu"])[0])
    assert "credentials" not in str(failure.value)


def test_conda_finds_cuda_on_a_login_node(monkeypatch):
    monkeypatch.setattr("torchmatrix.envs.index.conda.micromamba", lambda: "/bin/micromamba")
    recipe = Recipe(source="conda", torch="2.4.0", python="3.11", variant="cuda")
    variables = installer_variables(Cache(), recipe, read_indexes(), None)
    assert ("CONDA_OVERRIDE_CUDA" in variables) != os.path.exists("/dev/nvidiactl")

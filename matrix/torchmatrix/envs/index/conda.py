"""conda-forge's builds, through micromamba with a root of our own."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchmatrix.envs.index.releases import Release
from torchmatrix.envs.pythons import KNOWN, in_order
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.privacy import scrub

CHANNEL = "conda-forge"
ONLY_CHANNEL = ("--override-channels", f"--channel={CHANNEL}")
_SEARCH_TIMEOUT_S = 300


def micromamba() -> str:
    """Return micromamba's path.

    The shell hook of micromamba's installer sets MAMBA_EXE, and need not put it on PATH.
    """
    found = shutil.which("micromamba") or shutil.which(os.environ.get("MAMBA_EXE") or "micromamba")
    if not found:
        raise InputError("conda: specs need micromamba, which is not on PATH. Install it, or drop the conda: prefix.")
    return found


def variables(root: Path) -> dict[str, str]:
    return {
        "MAMBA_ROOT_PREFIX": str(root),
        "CONDA_PKGS_DIRS": str(root / "pkgs"),
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(micromamba())]),
    }


def search(root: Path, variant: str) -> list[Release]:
    """Return the releases that have a "cpu" or "cuda" build for this machine, oldest first."""
    command = [micromamba(), "search", "--json", *ONLY_CHANNEL, "pytorch"]
    try:
        answer = subprocess.run(
            command, env=os.environ | variables(root), capture_output=True, text=True, timeout=_SEARCH_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise TorchmatrixError(f"{CHANNEL} did not answer within {_SEARCH_TIMEOUT_S} s.") from None
    try:
        packages = json.loads(answer.stdout)["result"]["pkgs"]
    except (ValueError, LookupError, TypeError):
        said = scrub(" ".join(answer.stderr.split())[-300:])
        raise TorchmatrixError(f"micromamba could not list {CHANNEL}: {said or 'it gave no reason'}.") from None
    pythons: dict[Version, list[str]] = {}
    for package in packages:
        built = re.match(rf"{variant}.*py3(\d\d?)", package["build"])
        if built and f"3.{built[1]}" in KNOWN:
            with contextlib.suppress(InvalidVersion):
                pythons.setdefault(Version(package["version"]), []).append(f"3.{built[1]}")
    return [Release(version=str(version), pythons=in_order(pythons[version])) for version in sorted(pythons)]

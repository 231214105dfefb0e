"""The installers' caches. An environment's files are hard links into them, so space is freed only here."""

import base64
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from torchmatrix.envs.cache.layout import Cache


def uv_program() -> str:
    from uv import find_uv_bin  # only here, since `--torch current` installs nothing and works without it

    return find_uv_bin()


def sweep(cache: Cache) -> None:
    """Drop the downloads that no ready environment uses. The caller holds `cache.changing`."""
    remaining = [ready for _, ready in cache.ready_entries()]
    used = {(name, canonicalize_version(version)) for ready in remaining for name, version in ready.packages.items()}
    # uv cleans by name, so versions in use leave its cache too. Their environments keep the files.
    forget(cache, {name for name, version in _unpacked(cache) - used})
    if cache.uv.is_dir():
        _uv_cache(cache, "prune" if remaining else "clean")
    _sweep_conda(cache)


def has_torch(cache: Cache, version: str) -> bool:
    return ("torch", canonicalize_version(version)) in _unpacked(cache)


def forget(cache: Cache, packages: Collection[str]) -> None:
    if packages:
        _uv_cache(cache, "clean", "--", *sorted(packages))


def drop_conda_archives(cache: Cache) -> None:
    """Delete conda's packed downloads.

    micromamba keeps each package both packed and unpacked, and needs only the latter.
    """
    for pattern in ("*.conda", "*.tar.bz2"):
        for archive in list((cache.conda / "pkgs").rglob(pattern)):
            if archive.is_file() and archive.stat().st_nlink == 1:
                archive.unlink()


def damaged_packages(folder: Path) -> set[str]:
    """Return those in an entry whose files are not what their wheel held.

    Changing a hard link changes the cache's copy.
    """
    places = [str(path) for path in folder.glob("*/lib/python*/site-packages")]
    return {
        canonicalize_name(distribution.name)
        for distribution in importlib.metadata.distributions(path=places)
        if distribution.read_text("METADATA") and not all(map(_is_intact, distribution.files or ()))
    }


def _is_intact(file: importlib.metadata.PackagePath) -> bool:
    if file.hash is None:
        return True
    try:
        with open(file.locate(), "rb") as opened:
            digest = hashlib.file_digest(opened, file.hash.mode).digest()
    except OSError:
        return False
    return file.hash.value in (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())


def _unpacked(cache: Cache) -> set[tuple[str, str]]:
    stems = (path.stem.rpartition("-") for path in cache.uv.glob("archive-*/*/*.dist-info"))
    return {(canonicalize_name(name), canonicalize_version(version)) for name, _, version in stems}


def _sweep_conda(cache: Cache) -> None:
    used = {record.stem for entry, _ in cache.ready_entries() for record in entry.folder.glob("*/conda-meta/*.json")}
    if not used:
        shutil.rmtree(cache.conda / "pkgs", ignore_errors=True)
        return
    for record in list((cache.conda / "pkgs").rglob("info/repodata_record.json")):
        if record.parents[1].name not in used:
            shutil.rmtree(record.parents[1], ignore_errors=True)


def _uv_cache(cache: Cache, action: str, *arguments: str) -> None:
    """Run a `uv cache` command.

    A failure is not an error: callers measure the space afterwards.
    """
    command = [uv_program(), "cache", action, "--no-config", "--cache-dir", str(cache.uv), *arguments]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)

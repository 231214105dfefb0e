"""Says where each dependency comes from, so that none is taken for a stranger's package of the same name."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchmatrix.envs.index.catalog import PYTORCH_INDEX
from torchmatrix.envs.index.settings import as_address, local_path
from torchmatrix.errors import InputError
from torchmatrix.model.columns import OwnIndex, PipOptions

COMPANIONS = ("torchvision", "torchaudio")
# `pip freeze` lists these too, in versions that fit only the torch that was frozen.
PART_OF_TORCH = re.compile(
    r"torch|(pytorch-)?triton|cuda-toolkit|nvidia-(cu(blas|da|dnn|fft|file|rand|solver|sparse)|nccl|nv(jit|shmem|tx)).*"
)
_PUBLIC_HOSTS = ("pypi.org", "pypi.python.org", "files.pythonhosted.org")


class Needs(NamedTuple):
    requirements: list[str]
    indexes: list[OwnIndex]
    folders: dict[str, tuple[Path, tuple[str, ...]]]  # dependencies that lie on this machine, each with its extras
    pip: Sequence[PipOptions] = ()


class Origins(NamedTuple):
    """A project's or a script's sources, in the form of `[tool.uv.sources]`. Paths are absolute."""

    sources: Mapping[str, Sequence[Mapping[str, Any]]]
    indexes: Sequence[OwnIndex]  # all that it declares
    searched: Sequence[str]  # the names of those that serve any package

    def apply(self, requirements: Iterable[str], python: str | None, locate: Callable[[Path], Path]) -> Needs:
        """Return standard requirements with their origins, on a Python. `locate` finds a file at the commit."""
        of_torch = {source.get("index") for source in self.sources.get("torch", ())}
        searched = [each for each in self.indexes if each.name in self.searched and each.name not in of_torch]
        needs = Needs([], [each for each in searched if is_private(each.url)], {})
        for text in requirements:
            asked = Requirement(text)
            name = canonicalize_name(asked.name)
            sources = () if follows_torch(name) else self.sources.get(name, ())
            source = next((each for each in sources if holds(each.get("marker"), python)), {})
            if "index" in source:
                needs.indexes.extend(self._tied(name, source["index"]))
            elif source:
                asked.url, asked.specifier = address_of(name, source), type(asked.specifier)()
            path = local_path(asked.url.partition("#")[0]) if asked.url else None
            if path and locate(path).is_dir():
                if holds(asked.marker, python):
                    needs.folders[name] = (path, (*needs.folders.get(name, (path, ()))[1], *asked.extras))
                continue
            if asked.url and path:
                asked.url = locate(path).as_uri() + "".join(asked.url.partition("#")[1:])
            needs.requirements.append(str(asked))
        return needs

    def _tied(self, package: str, wanted: str) -> list[OwnIndex]:
        index = next((each for each in self.indexes if each.name.lower() == wanted.lower()), None)
        if index is None and wanted.lower() != "pypi":
            raise InputError(f"{package} is to come from the index {wanted!r}, which is not declared beside it.")
        return [OwnIndex(name=index.name, url=index.url, package=package)] if index and not is_public(index.url) else []


def of_uv(table: Mapping[str, Any], folder: Path, extras: Sequence[str] = (), groups: Sequence[str] = ()) -> Origins:
    """Return what a `[tool.uv]` table says, with the sources that hold for these extras and groups."""
    chosen = {"extra": set(map(canonicalize_name, extras)), "group": set(map(canonicalize_name, groups))}
    try:
        sources = {
            str(canonicalize_name(name)): [
                with_absolute_path(each, folder)
                for each in (stated if isinstance(stated, list) else [stated])
                if all(canonicalize_name(each[key]) in chosen[key] for key in chosen if key in each)
            ]
            for name, stated in table.get("sources", {}).items()
        }
        older = [*table.get("extra-index-url", ()), *filter(None, [table.get("index-url")])]
        listed = [*table.get("index", ()), *({"url": url} for url in older)]
        indexes = [declared_index(each, folder) for each in listed]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"[tool.uv] in {folder} has a source or an index that cannot be read: {error}") from None
    searched = [index.name for index, each in zip(indexes, listed, strict=True) if not each.get("explicit")]
    return Origins(sources, indexes, searched)


def declared_index(table: Mapping[str, Any], folder: Path) -> OwnIndex:
    url = as_address(table["url"] if "://" in table["url"] else str(folder / table["url"]))
    name = table.get("name") or re.sub(r"\W+", "-", (urlsplit(url).hostname or "") + urlsplit(url).path).strip("-")
    return OwnIndex(name=name, url=url)


def with_absolute_path(source: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {**source, "path": os.path.normpath(folder / source["path"])} if "path" in source else dict(source)


def address_of(name: str, source: Mapping[str, Any]) -> str:
    inside = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    if "git" in source:
        revision = next((f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source), "")
        return f"git+{source['git'].removeprefix('git+')}{revision}{inside}"
    if "url" in source or "path" in source:
        return f"{source.get('url') or Path(source['path']).as_uri()}{inside}"
    if source.get("workspace"):
        raise InputError(f"{name} is to come from the workspace, and no member of it has that name.")
    raise InputError(f"The source of {name}, with {', '.join(source)}, is of no kind that torchmatrix knows.")


def follows_torch(name: str) -> bool:
    """Return whether the column's release decides on a package, whatever origin is written for it."""
    return name in COMPANIONS or PART_OF_TORCH.fullmatch(name) is not None


def is_public(url: str) -> bool:
    """Return whether an address is of the default index, for which the user's settings may name a mirror."""
    return urlsplit(url).hostname in _PUBLIC_HOSTS


def is_private(url: str) -> bool:
    return not is_public(url) and urlsplit(url).hostname != urlsplit(PYTORCH_INDEX).hostname


def markers_of(python: str | None) -> dict[str, str]:
    """Return what a column's markers see differently from ours. Its patch is not known yet, so it is a late one."""
    return {"python_version": python, "python_full_version": f"{python}.99"} if python else {}


def holds(marker: Marker | str | None, python: str | None) -> bool:
    try:
        return not marker or Marker(str(marker)).evaluate(markers_of(python))
    except InvalidMarker:
        raise InputError(f"{marker!r} is not an environment marker.") from None

"""Reads a lock: a requirements file or a `uv.lock`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from torchmatrix.envs.manifest import read_toml
from torchmatrix.envs.plan import extras
from torchmatrix.errors import InputError


def read_lock(path: Path) -> list[str]:
    """Return all that a lock pins, torch too, but not the project itself."""
    if path.suffix.lower() != ".lock" or not _is_toml(path):
        return [each for each in extras.read_file(path) if not extras.LOCAL_PROJECT.fullmatch(each)]
    try:
        return extras.read_lines(list(_uv_pins(read_toml(path)["package"], path.parent)), path)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is neither a uv.lock nor a requirements file: it lacks {error}") from None


def locked_torch(requirements: list[str]) -> str | None:
    parsed = (Requirement(each) for each in requirements if extras.name_of(each) == "torch")
    applying = [each for each in parsed if each.marker is None or each.marker.evaluate()]
    return next((clause.version for each in applying for clause in each.specifier if "==" in clause.operator), None)


def _is_toml(path: Path) -> bool:
    return path.is_file() and b"[[package]]" in path.read_bytes()


def _uv_pins(packages: list[dict[str, Any]], folder: Path) -> Iterator[str]:
    """Yield each package, under the markers of those who need it, since a lock serves every platform."""
    wanted_if: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        optional = [*package.get("optional-dependencies", {}).values(), *package.get("dev-dependencies", {}).values()]
        for need in (need for needs in (package.get("dependencies", []), *optional) for need in needs):
            wanted_if[need["name"]].append(need.get("marker", ""))
    for package in packages:
        name, source = package["name"], package["source"]
        if source.keys() & {"editable", "virtual", "directory"}:
            continue
        conditions = [each for each in (wanted_if[name], package.get("resolution-markers", [])) if each and all(each)]
        marker = " and ".join("(" + " or ".join(f"({one})" for one in dict.fromkeys(each)) + ")" for each in conditions)
        if "registry" in source:
            pin = f"{name}=={package['version']}"
        elif "git" in source:
            address, _, commit = source["git"].partition("#")
            pin = f"{name} @ git+{address.partition('?')[0]}@{commit}"
        else:
            pin = f"{name} @ {source.get('url') or (folder / source['path']).resolve().as_uri()}"
        yield f"{pin} ; {marker}" if marker else pin

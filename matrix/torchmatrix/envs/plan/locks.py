"""Reads a lock: a requirements file, a `uv.lock` or a `pylock.toml`."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from packaging import pylock
from packaging.markers import Marker, default_environment
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchmatrix.envs.cache.downloads import uv_program
from torchmatrix.envs.index.releases import tags_for
from torchmatrix.envs.plan import extras
from torchmatrix.envs.plan.pip_options import OptionLine, with_options
from torchmatrix.envs.project import origins
from torchmatrix.envs.project.manifest import read_text, read_toml
from torchmatrix.envs.project.origins import Needs
from torchmatrix.errors import InputError
from torchmatrix.model.columns import OwnIndex
from torchmatrix.privacy import scrub

_FOLDERS = ("editable", "virtual", "directory")  # the sources in a uv.lock that name one


class Lock(NamedTuple):
    """A lock, with the project's extras and groups that were asked for."""

    path: Path
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()

    def needs(self, python: str | None) -> Needs:
        """Return all that it pins for a Python, torch too. Its folders are the project's business."""
        try:
            if table := self._table():
                return self._of_pylock(table, python) if "lock-version" in table else self._of_uv(table, python)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.path} is no uv.lock, pylock.toml or requirements file: it lacks {error}") from None
        options: list[OptionLine] = []
        pins = [each for each in extras.read_file(self.path, options) if not extras.LOCAL_PROJECT.fullmatch(each)]
        if not pins:
            raise InputError(f"{self.path} names no package. Did the command that wrote it fail?")
        return with_options(pins, options)

    def torch(self) -> str:
        table = self._table()
        if "lock-version" in table:  # not through `needs`, since the column's Python is not chosen yet
            chosen = {"extras": frozenset(self.extras), "dependency_groups": frozenset(self._pylock_groups(table))}
            found = (each for each in self._validated(table).packages if each.name == "torch" and each.version)
            versions = [str(e.version) for e in found if not e.marker or e.marker.evaluate(chosen, "lock_file")]
        else:
            asked = (Requirement(each) for each in self.needs(None).requirements if extras.name_of(each) == "torch")
            applying = (each for each in asked if origins.holds(each.marker, None))
            versions = [clause.version for each in applying for clause in each.specifier if "==" in clause.operator]
        if not versions:
            advice = ", or the extra that holds it with --project . --extra NAME" if table else ""
            raise InputError(f"{self.path} pins no torch. Name a release for all locks with --torch{advice}.")
        return versions[0]

    def _table(self) -> dict[str, Any]:
        """Return a lock that is TOML, whatever its name; nothing for a requirements file."""
        if not re.search(r"^\s*(\[\[packages?\]\]|lock-version\s*=)", read_text(self.path), re.M):
            return {}
        table = read_toml(self.path)
        if "metadata" in table:
            is_pdms = "content_hash" in table["metadata"]
            command = "pdm export -o pins.txt" if is_pdms else "poetry export --output pins.txt"
            plugin = "" if is_pdms else " (it needs poetry-plugin-export)"
            raise InputError(f"{self.path} is read by its own tool. Run `{command}`{plugin}, and name that file.")
        return table

    def _of_uv(self, table: dict[str, Any], python: str | None) -> Needs:
        folder, packages = self.path.absolute().parent, table["package"]
        needs = Needs([], [], {})
        for package in packages:
            for kind in package["source"].keys() & _FOLDERS:
                needs.folders[package["name"]] = (folder / package["source"][kind], ())
        files = {os.path.normpath(e["source"]["path"]): e["name"] for e in packages if "path" in e["source"]}
        for line in self._exported(packages):
            place, _, marker = (part.strip() for part in line.removeprefix("-e ").partition(" ; "))
            if name := files.get(os.path.normpath(place.removeprefix("file://"))):
                place = f"{name} @ {(folder / place.removeprefix('file://')).resolve().as_uri()}"
            elif place.startswith((".", "/", "file:")):
                continue
            pin = Requirement(f"{place} ; {marker}" if marker else place)
            needs.requirements.append(str(pin))
            for address in _registries(packages, pin, python):
                needs.indexes.extend(self._tied(pin.name, address))
        return needs

    def _exported(self, packages: Iterable[dict[str, Any]]) -> list[str]:
        """Have uv read a copy, beside a project file made from the lock: an old lock no longer fits the real one."""
        top = next((each for each in packages if "." in map(each["source"].get, _FOLDERS)), None)
        known = (top or {}).get("metadata", {})
        own_extras = {*(top or {}).get("optional-dependencies", ()), *known.get("provides-extras", ())}
        groups = {*(top or {}).get("dev-dependencies", ()), *known.get("requires-dev", ())}
        defaults = self._uv_settings().get("default-groups", ["dev"])
        chosen = groups if defaults == "all" else groups & set(map(canonicalize_name, [*defaults, *self.groups]))
        options = [f"--extra={name}" for name in own_extras & set(map(canonicalize_name, self.extras))]
        options += ["--no-default-groups", *(f"--group={name}" for name in chosen)]
        head = f'[project]\nname = {json.dumps(top["name"])}\nversion = "0"' if top else "[tool.uv.workspace]"
        lines = [head, *(["[project.optional-dependencies]"] if top else []), *map(_empty, own_extras)]
        command = [uv_program(), "export", "--frozen", "--offline", "--no-cache", "--no-config", "--no-hashes"]
        command += ["--no-header", "--no-annotate", *options, *([] if top else ["--all-packages"])]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(self.path, Path(folder, "uv.lock"))
            Path(folder, "pyproject.toml").write_text("\n".join([*lines, "[dependency-groups]", *map(_empty, groups)]))
            done = subprocess.run(
                [*command, "--color=never"], cwd=folder, env=variables, capture_output=True, text=True
            )
        if done.returncode:
            raise InputError(f"uv cannot export {self.path}: {scrub(' '.join(done.stderr.split()))[:500]}")
        return list(filter(None, done.stdout.splitlines()))

    def _uv_settings(self) -> dict[str, Any]:
        beside = self.path.with_name("pyproject.toml")
        settings: dict[str, Any] = read_toml(beside).get("tool", {}).get("uv", {}) if beside.is_file() else {}
        return settings

    def _tied(self, package: str, address: str | None) -> list[OwnIndex]:
        """Return the index that a package was locked from, under the name by which uv looks for its login."""
        if not address or origins.is_public(address) or origins.follows_torch(package):
            return []
        folder = self.path.absolute().parent
        index = origins.declared_index({"url": address}, folder)
        declared = origins.of_uv(self._uv_settings(), folder).indexes
        index = next((each for each in declared if each.url.rstrip("/") == index.url.rstrip("/")), index)
        return [OwnIndex(name=index.name, url=index.url, package=package)]

    def _of_pylock(self, table: dict[str, Any], python: str | None) -> Needs:
        # Only the versions of these count, so they need no wheel for the column's Python.
        of_torch = [each for each in table["packages"] if origins.follows_torch(each["name"]) and "version" in each]
        lock = self._validated(table | {"packages": [each for each in table["packages"] if each not in of_torch]})
        seen = default_environment() | cast(Any, origins.markers_of(python))
        own_extras = set(map(canonicalize_name, self.extras)) & set(table.get("extras", ()))
        groups = self._pylock_groups(table)
        chosen = seen | {"extras": frozenset(own_extras), "dependency_groups": frozenset(groups)}
        applying = (e for e in of_torch if "marker" not in e or Marker(e["marker"]).evaluate(chosen, "lock_file"))
        needs = Needs([f"{each['name']}=={each['version']}" for each in applying], [], {})
        tags = tags_for(python) if python else None
        try:
            for package, file in lock.select(environment=seen, tags=tags, extras=own_extras, dependency_groups=groups):
                self._add(needs, package, file)
        except pylock.PylockSelectError as error:
            raise InputError(
                f"{self.path} does not serve Python {python}: {error}. Choose one with --python."
            ) from None
        return needs

    def _add(self, needs: Needs, package: pylock.Package, file: Any) -> None:
        folder = self.path.absolute().parent
        if package.directory:
            needs.folders[package.name] = (folder / file.path, ())
            return
        address = file.url or (folder / file.path).resolve().as_uri()
        if package.version and not (package.vcs or package.archive) and (package.index or origins.is_public(address)):
            needs.requirements.append(f"{package.name}=={package.version}")
            needs.indexes.extend(self._tied(package.name, package.index))
            return
        address = f"{file.type}+{address}@{file.commit_id}" if package.vcs else address
        source = {"url": address, "subdirectory": getattr(file, "subdirectory", None)}
        needs.requirements.append(f"{package.name} @ {origins.address_of(package.name, source)}")

    def _pylock_groups(self, table: dict[str, Any]) -> set[str]:
        asked = set(map(canonicalize_name, self.groups)) & set(table.get("dependency-groups", ()))
        return {*table.get("default-groups", ()), *asked}

    def _validated(self, table: dict[str, Any]) -> pylock.Pylock:
        try:
            return pylock.Pylock.from_dict(table)
        except pylock.PylockValidationError as error:
            raise InputError(f"{self.path} is not a valid pylock.toml: {scrub(str(error))}") from None


def _registries(packages: Iterable[dict[str, Any]], pin: Requirement, python: str | None) -> Iterator[str]:
    """Yield where a uv.lock has a pin from on this machine, which the export leaves out."""
    for each in packages if origins.holds(pin.marker, python) else ():
        is_it = (each["name"], f"=={each.get('version')}") == (pin.name, str(pin.specifier))
        if is_it and any(origins.holds(marker, python) for marker in each.get("resolution-markers", [""])):
            yield each["source"].get("registry", "")


def _empty(name: str) -> str:
    return f"{json.dumps(name)} = []"

"""Reads what a Python project says of itself, without running any of it."""

import ast
import configparser
import contextlib
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix.config.values import nearest
from torchmatrix.envs.project import origins, poetry
from torchmatrix.envs.project.origins import Origins
from torchmatrix.errors import InputError

Locate = Callable[[Path], Path]  # finds a path of the working tree at the column's commit
_COMPILES = re.compile(r"ext[_-]modules|cythonize|scikit.build|mesonpy|maturin|setuptools.rust")


class ProjectFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._toml = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").is_file() else {}
        self._setup = self._setup_options()
        self.name: str = self._find("project.name", "tool.poetry.name") or self._setup.get("name") or ""
        self.version: str = self._find("project.version", "tool.poetry.version") or self._setup.get("version") or "0"

    @property
    def is_compiled(self) -> bool:
        return any(_COMPILES.search(self._text(name)) for name in ("pyproject.toml", "setup.py"))

    @property
    def roots(self) -> list[Path]:
        """The folders from which its top-level packages are imported."""
        mapped = self._find("tool.setuptools.package-dir") or self._setup.get("package_dir") or {}
        names = [*filter(None, [mapped.get("")]), *(self._find("tool.setuptools.packages.find.where") or ())]
        names += [str(Path(each).parent) for each in self._find("tool.hatch.build.targets.wheel.packages") or ()]
        names += [each["from"] for each in self._find("tool.poetry.packages") or () if "from" in each]
        has_src = (self.folder / "src").is_dir() and not (self.folder / "src/__init__.py").exists()
        return list(dict.fromkeys(self.folder / name for name in names or (["src"] if has_src else ["."])))

    @property
    def version_file(self) -> str | None:
        """The file that setuptools-scm or hatch-vcs writes when the project is installed."""
        name = self._find(
            "tool.setuptools_scm.version_file",
            "tool.setuptools_scm.write_to",
            "tool.hatch.build.hooks.vcs.version-file",
        )
        if not name and isinstance(scm := self._setup.get("use_scm_version"), dict):
            name = scm.get("version_file") or scm.get("write_to")
        return name if isinstance(name, str) else None

    def requirements(self, extras: Sequence[str], groups: Sequence[str]) -> list[str]:
        """Return its dependencies, without their origins. One may be `-r FILE`."""
        found = self._find("project.dependencies") or self._setup.get("install_requires")
        found = found or self._from_files("tool.setuptools.dynamic.dependencies.file")
        of_poetry = list(poetry.entries(self._find("tool.poetry.dependencies") or {}, extras))
        found = found or [each.requirement for each in of_poetry if not each.is_optional]
        if not found and "install_requires" in self._text("setup.py") and self._text("requirements.txt"):
            found = ["-r requirements.txt"]  # which is where a setup.py that computes them most often looks
        known = self._find("project.optional-dependencies") or self._setup.get("extras_require")
        known = known or {
            extra: [each.requirement for each in of_poetry if each.name in set(map(canonicalize_name, names))]
            for extra, names in (self._find("tool.poetry.extras") or {}).items()
        }
        asked = [*found, *(each for group in groups for each in self._group(group, extras, ()))]
        return list(self._with_own_extras([*asked, *(f"{self.name or 'it'}[{e}]" for e in extras)], known, set()))

    def origins(self, extras: Sequence[str], groups: Sequence[str], working: Path, locate: Locate) -> Origins:
        """Return where its dependencies come from. `working` is its folder in the working tree."""
        extras, groups = (*extras, *self._reached_extras(extras, groups)), self._reached_groups(groups)
        top, workspace = _workspace(working, locate)
        layers = [origins.of_uv(workspace, top, extras, groups)] if top != working else []
        layers.append(origins.of_uv(self._find("tool.uv") or {}, working, extras, groups))
        sources = {name: list(stated) for layer in layers for name, stated in layer.sources.items()}
        if any(each.get("workspace") for stated in sources.values() for each in stated):
            for name, folder in _members(top, workspace, locate).items():
                sources[name] = [{**e, "path": str(folder)} if e.get("workspace") else e for e in sources.get(name, ())]
        tables = [self._find("tool.poetry.dependencies") or {}]
        tables += [table for name, table in self._poetry_groups().items() if canonicalize_name(name) in groups]
        for entry in (entry for table in tables for entry in poetry.entries(table, extras) if entry.source):
            sources.setdefault(entry.name, []).append(origins.with_absolute_path(entry.source, working))
        listed = [each for each in self._find("tool.poetry.source", "tool.pdm.source") or () if "url" in each]
        others = [(origins.declared_index(each, working), each.get("priority") != "explicit") for each in listed]
        return Origins(
            sources,
            [*(index for layer in reversed(layers) for index in layer.indexes), *(index for index, _ in others)],
            [*(name for layer in layers for name in layer.searched), *(i.name for i, serves in others if serves)],
        )

    def _reached_extras(self, extras: Sequence[str], groups: Sequence[str]) -> set[str]:
        """Return the extras that these take in, as `all = ["mine[test]"]` does."""
        seen: set[str] = set()
        if known := self._find("project.optional-dependencies"):
            asked = [each for group in groups for each in self._group(group, extras, ())]
            list(self._with_own_extras([*asked, *(f"{self.name or 'it'}[{e}]" for e in extras)], known, seen))
        return seen

    def _reached_groups(self, groups: Sequence[str]) -> list[str]:
        known = {canonicalize_name(name): entries for name, entries in self._groups(()).items()}
        reached = list(map(canonicalize_name, groups))
        for name in reached:
            included = (each.get("include-group", "") for each in known.get(name, ()) if isinstance(each, dict))
            reached += set(map(canonicalize_name, included)) - set(reached)
        return list(reached)

    def _with_own_extras(self, requirements: Sequence[Any], known: dict[str, Any], seen: set[str]) -> Iterator[str]:
        for text in requirements:
            if not isinstance(text, str):
                raise InputError(f"{self.folder / 'pyproject.toml'} lists {text!r} as a dependency")
            try:
                parsed = Requirement(text)
            except InvalidRequirement:
                parsed = None
            if parsed is None or canonicalize_name(parsed.name) != canonicalize_name(self.name or "it"):
                yield text
                continue
            for extra in sorted(parsed.extras - seen):
                seen.add(extra)
                yield from self._with_own_extras(_entry(known, extra, "extra"), known, seen)

    def _group(self, name: str, extras: Sequence[str], parents: tuple[str, ...]) -> Iterator[Any]:
        for each in () if name in parents else _entry(self._groups(extras), name, "group"):
            is_included = isinstance(each, dict)
            yield from self._group(each.get("include-group", ""), extras, (*parents, name)) if is_included else [each]

    def _groups(self, extras: Sequence[str]) -> dict[str, list[Any]]:
        """Return the standard groups, with Poetry's and uv's older one in the same form."""
        groups = {name: list(entries) for name, entries in (self._find("dependency-groups") or {}).items()}
        if older := self._find("tool.uv.dev-dependencies"):
            groups.setdefault("dev", []).extend(older)
        for name, table in self._poetry_groups().items():
            included = (self._find("tool.poetry.group") or {}).get(name, {}).get("include-groups", ())
            groups.setdefault(name, []).extend(each.requirement for each in poetry.entries(table, extras))
            groups[name] += [{"include-group": each} for each in included]
        return groups

    def _poetry_groups(self) -> dict[str, dict[str, Any]]:
        groups = {name: each.get("dependencies", {}) for name, each in (self._find("tool.poetry.group") or {}).items()}
        older = self._find("tool.poetry.dev-dependencies")
        return groups | ({"dev": older | groups.get("dev", {})} if older else {})

    def _from_files(self, key: str) -> list[str]:
        files = self._find(key) or []
        return [f"-r {name}" for name in ([files] if isinstance(files, str) else files)]

    def _find(self, *keys: str) -> Any:
        for key in keys:
            value: Any = self._toml
            for word in key.split("."):
                value = value.get(word) if isinstance(value, dict) else None
            if value:
                return value
        return None

    def _text(self, name: str) -> str:
        path = self.folder / name
        return read_text(path) if path.is_file() else ""

    def _setup_options(self) -> dict[str, Any]:
        """Return what setup.cfg says, and the literal arguments in setup.py."""
        found: dict[str, Any] = {}
        config = configparser.ConfigParser(interpolation=None)
        with contextlib.suppress(configparser.Error):
            config.read_string(self._text("setup.cfg"))
        found["name"] = config.get("metadata", "name", fallback="")
        found["install_requires"] = _lines(config.get("options", "install_requires", fallback=""))
        if config.has_section("options.extras_require"):
            found["extras_require"] = {name: _lines(text) for name, text in config.items("options.extras_require")}
        with contextlib.suppress(SyntaxError):
            calls = (node for node in ast.walk(ast.parse(self._text("setup.py"))) if isinstance(node, ast.Call))
            for word in (word for call in calls if ast.unparse(call.func).endswith("setup") for word in call.keywords):
                with contextlib.suppress(ValueError):
                    found[str(word.arg)] = ast.literal_eval(word.value)
        return found


def _workspace(working: Path, locate: Locate) -> tuple[Path, dict[str, Any]]:
    """Return the top of uv's workspace around a project, with its `[tool.uv]`; the project itself if there is none."""
    for folder in (working, *working.parents):
        if (file := locate(folder) / "pyproject.toml").is_file():
            table = read_toml(file).get("tool", {}).get("uv", {})
            if "workspace" in table:
                return (folder, table) if working in _members(folder, table, locate).values() else (working, {})
    return working, {}


def _members(top: Path, table: dict[str, Any], locate: Locate) -> dict[str, Path]:
    patterns, here = table.get("workspace", {}), locate(top)
    members, excluded = (
        {each for pattern in patterns.get(key, ()) if Path(pattern).parts for each in here.glob(pattern)}
        for key in ("members", "exclude")
    )
    projects = (folder for folder in {here, *(members - excluded)} if (folder / "pyproject.toml").is_file())
    return {canonicalize_name(ProjectFiles(folder).name): top / folder.relative_to(here) for folder in projects}


def read_text(path: Path) -> str:
    """Return a file in whatever encoding it was saved: PowerShell writes `pip freeze > requirements.txt` in UTF-16."""
    from charset_normalizer import from_path

    try:
        found = from_path(path).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if found is None:
        raise InputError(f"Cannot read {path}: it is not text. Save it as UTF-8.")
    return "\n".join(str(found).splitlines())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {getattr(error, 'strerror', error)}") from None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _entry(table: dict[str, list[Any]], name: str, kind: str) -> list[Any]:
    known = {canonicalize_name(key): value for key, value in table.items()}
    if canonicalize_name(name) not in known:
        raise InputError(f"the project has no {kind} {name!r}; {nearest(name, known) if known else 'it has none'}")
    return known[canonicalize_name(name)]

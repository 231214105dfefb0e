"""Reads what a Python project says of itself, without running any of it."""

import ast
import configparser
import contextlib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix.config.values import nearest
from torchmatrix.errors import InputError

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

    def requirements(self, extras: Sequence[str], groups: Sequence[str]) -> list[str]:
        """Return its dependencies. One may be `-r FILE`."""
        found = self._find("project.dependencies") or self._setup.get("install_requires")
        found = found or self._from_files("tool.setuptools.dynamic.dependencies.file")
        found = found or list(_poetry(self._find("tool.poetry.dependencies") or {}))
        if not found and "install_requires" in self._text("setup.py") and self._text("requirements.txt"):
            found = ["-r requirements.txt"]  # which is where a setup.py that computes them most often looks
        asked = [*found, *(each for group in groups for each in self._group(group, ()))]
        return list(self._with_own_extras([*asked, *(f"{self.name or 'it'}[{extra}]" for extra in extras)], set()))

    def _with_own_extras(self, requirements: Sequence[Any], seen: set[str]) -> Iterator[str]:
        known = self._find("project.optional-dependencies") or self._setup.get("extras_require") or {}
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
                yield from self._with_own_extras(_entry(known, extra, "extra"), seen)

    def _group(self, name: str, parents: tuple[str, ...]) -> Iterator[Any]:
        for each in () if name in parents else _entry(self._find("dependency-groups") or {}, name, "group"):
            yield from (
                self._group(each.get("include-group", ""), (*parents, name)) if isinstance(each, dict) else [each]
            )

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


def read_text(path: Path) -> str:
    """Return a file in whatever encoding it was saved: PowerShell writes `pip freeze > requirements.txt` in UTF-16."""
    from charset_normalizer import from_path

    try:
        found = from_path(path).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if found is None:
        raise InputError(f"Cannot read {path}: it is not text. Save it as UTF-8.")
    return str(found)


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


def _poetry(table: dict[str, Any]) -> Iterator[str]:
    """Yield Poetry's dependencies. Of `^1.2` and `~1.2`, only the lower bound is kept."""
    for name, entry in table.items():
        details = entry if isinstance(entry, dict) else {"version": entry if isinstance(entry, str) else "*"}
        version = re.sub(r"^[\^~](?!=)", ">=", details.get("version", "*"))
        if name != "python" and not details.get("optional"):
            yield name + ("" if version == "*" else f"=={version}" if version[0].isdigit() else version)

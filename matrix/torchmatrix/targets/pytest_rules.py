"""Reads which files, classes and functions a project's pytest takes for tests. Nothing is imported to find out."""

import ast
import configparser
import contextlib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.envs.project.manifest import read_text, read_toml
from torchmatrix.errors import InputError

OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = {"pyproject.toml": "", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}


class Rules(NamedTuple):
    python_files: tuple[str, ...] = ("test_*.py", "*_test.py")
    python_classes: tuple[str, ...] = ("Test",)
    python_functions: tuple[str, ...] = ("test",)

    def takes_file(self, path: Path) -> bool:
        return any(path.absolute().match(pattern) for pattern in self.python_files)

    def takes_function(self, name: str) -> bool:
        return _matches(name, self.python_functions)

    def tests_in(self, tree: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        return [node for node in functions if self.takes_function(node.name) or node.name.startswith("test")]

    def inherits_tests(self, tree: ast.Module) -> bool:
        classes = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.bases)
        return any(_matches(node.name, self.python_classes) for node in classes)


def rules_for(path: Path) -> Rules:
    settings = next(_settings_above(path.absolute()), {})
    given = {name: settings[name] for name in Rules._fields if name in settings}
    return Rules(**{name: tuple(each.split() if isinstance(each, str) else each) for name, each in given.items()})


def _settings_above(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the configurations in pytest's order. One that cannot be read is for pytest to report."""
    for file in (folder / name for folder in (path, *path.parents) for name in (*OWN_FILES, *_SHARED_FILES)):
        with contextlib.suppress(InputError, configparser.Error, OSError):
            if file.is_file() and ((settings := _settings(file)) is not None or file.name in OWN_FILES):
                yield settings or {}


def _settings(file: Path) -> dict[str, Any] | None:
    if file.suffix == ".toml":
        table = read_toml(file)
        found: dict[str, Any] | None = (table if file.name in OWN_FILES else table.get("tool", {})).get("pytest")
        return found.get("ini_options", found) if found else None
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(read_text(file))
    section = _SHARED_FILES.get(file.name, "pytest")
    return dict(parser[section]) if section in parser else None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name.startswith(pattern) or fnmatch(name, pattern) for pattern in patterns)

"""Finds and reads `torchmatrix.toml`, or `[tool.torchmatrix]` in `pyproject.toml`."""

import tomllib
from pathlib import Path
from typing import Any

from torchmatrix.config.options import declared
from torchmatrix.config.reading import read_options
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError

NAME = "torchmatrix.toml"


def read_file(path: Path | None) -> dict[str, Any]:
    """Return the given file's options, or the nearest one's from the working folder up to its repository's top."""
    for candidate in [path] if path else _candidates():
        document = _parse(candidate)
        table = document.get("tool", {}).get("torchmatrix") if isinstance(document.get("tool"), dict) else None
        if table is None and candidate.name == "pyproject.toml":
            continue
        try:
            return read_options(_own_table(document, table, candidate), candidate.parent)
        except InputError as error:
            raise InputError(f"{candidate}: {error}") from None
    return {}


def _own_table(document: dict[str, Any], table: Any, path: Path) -> Any:
    """Return our options. Where they stand under a heading, one that stands beside it would be dropped."""
    heading = "tool.torchmatrix" if table is not None else "torchmatrix" if "torchmatrix" in document else ""
    for key in document if heading else ():
        is_ours = key.lower().replace("_", "-") in declared(Settings) and key != "project"
        if is_ours or (path.name == NAME and key != heading.partition(".")[0]):
            raise InputError(f"{key!r} stands outside [{heading}]; write it there, or as [{heading}.{key}]")
    return document.get("torchmatrix", document) if table is None else table


def _candidates() -> list[Path]:
    found = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        found += [folder / name for name in (NAME, "pyproject.toml") if (folder / name).is_file()]
        if found or (folder / ".git").exists():
            break
    return found


def _parse(path: Path) -> dict[str, Any]:
    try:
        # Floats stay as typed, so that an unquoted 2.10 is not 2.1.
        return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=str)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it with that encoding") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be read") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{path} is not valid TOML: {error}. Text needs quotes, as in torch = "2.4.0"') from None

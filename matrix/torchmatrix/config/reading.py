"""Reads options as people type them: evens out the spelling, then lets msgspec check each against its type."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from torchmatrix.config.options import declared
from torchmatrix.config.settings import Settings
from torchmatrix.config.values import nearest, one_of, table, text
from torchmatrix.errors import InputError


def read_options(typed: Any, folder: Path | None = None) -> dict[str, Any]:
    """Return checked values by key. `folder` holds the file that they come from, and anchors their paths."""
    options, found = declared(Settings), {}
    for name, value in table(typed).items():
        key = _known(name, options)
        try:
            evened = _evened(value, options[key].kind, folder)
            found[key] = msgspec.convert(evened, options[key].annotation, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{name}: {value!r} cannot be used. {error}") from None
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return found


def _known(name: str, keys: Collection[str]) -> str:
    key = name.lower().replace("_", "-")
    if key not in keys:
        raise InputError(f"unknown key {name!r}; {nearest(key, keys)}")
    return key


def _evened(value: Any, kind: inspect.Type, folder: Path | None) -> Any:
    """Return the value in the form that msgspec takes for its type: one item as a list, a choice in lower case."""
    match kind:
        case inspect.Metadata(type=inner, extra=extra):
            extra = extra or {}
            value = _evened(extra["parse"](value) if "parse" in extra else value, inner, folder)
            return _anchored(value, folder) if extra.get("path") and folder else value
        case inspect.UnionType(types=(inner, *_)):
            return _evened(value, inner, folder)
        case inspect.VarTupleType(item_type=inner):
            return [_evened(item, inner, folder) for item in (value if isinstance(value, list | tuple) else [value])]
        case inspect.DictType(value_type=inner):
            return {name: _evened(item, inner, folder) for name, item in table(value).items()}
        case inspect.StructType():
            return _entry(table(value), kind, folder)
        case inspect.LiteralType(values=choices):
            return one_of(list(map(str, choices)))(value)
        case inspect.StrType():
            return text(value)
        case inspect.IntType():
            return text(value).strip()
    return value


def _entry(typed: Mapping[str, Any], kind: inspect.StructType, folder: Path | None) -> dict[str, Any]:
    fields = {field.encode_name.replace("_", "-"): field for field in kind.fields}
    given = [(fields[_known(name, fields)], value) for name, value in typed.items()]
    entry = {field.encode_name: _evened(value, field.type, folder) for field, value in given}
    for field in kind.fields:
        if field.required and not entry.get(field.encode_name):
            raise InputError(f"an entry lacks its {field.encode_name!r}")
    return entry


def _anchored(typed: str, folder: Path) -> str:
    """Return a path in a file as seen from the working folder. Text that names nothing there is no path."""
    is_relative_path = not os.path.isabs(typed) and os.path.exists(folder / typed.partition("::")[0])
    return os.path.relpath(folder / typed) if is_relative_path and folder.resolve() != Path.cwd() else typed

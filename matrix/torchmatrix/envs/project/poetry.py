"""Spells Poetry's tables as standard requirements, and their origins as uv's sources."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from torchmatrix.errors import InputError

_ORIGIN_KEYS = ("git", "rev", "tag", "branch", "subdirectory", "url", "path")
_SHORT_SSH = re.compile(r"^([\w.-]+@[\w.-]+):")


class Entry(NamedTuple):
    name: str
    requirement: str
    source: dict[str, str]  # empty for a package of the default index
    is_optional: bool


def entries(table: dict[str, Any], extras: Collection[str]) -> Iterator[Entry]:
    """Yield a table's dependencies, one for each constraint that holds with these extras of the project."""
    for name, stated in table.items():
        for each in () if name.lower() == "python" else stated if isinstance(stated, list) else [stated]:
            try:
                yield from _entry(name, each if isinstance(each, dict) else {"version": each}, extras)
            except (ValueError, TypeError, AttributeError) as error:
                raise InputError(f"Poetry's entry for {name} cannot be read: {error}") from None


def _entry(name: str, details: dict[str, Any], extras: Collection[str]) -> Iterator[Entry]:
    from poetry.core.constraints.version import VersionUnion
    from poetry.core.factory import Factory

    source = {key: details[key] for key in _ORIGIN_KEYS if key in details}
    source |= {ours: details[theirs] for theirs, ours in (("file", "path"), ("source", "index")) if theirs in details}
    if "git" in source:
        source["git"] = _SHORT_SSH.sub(r"ssh://\1/", source["git"])
    plain: dict[str, Any] = {key: details[key] for key in ("extras", "markers", "python", "platform") if key in details}
    dependency = Factory.create_dependency(name, {"version": details.get("version", "*"), **plain})
    if not dependency.marker.validate({"extra": tuple(extras)}):
        return
    if isinstance(dependency.constraint, VersionUnion) and "||" in dependency.base_pep_508_name:
        dependency.constraint = dependency.constraint.ranges[-1]  # a standard requirement has no "or"
    marker = str(dependency.marker.without_extras())
    requirement = dependency.base_pep_508_name + (f"; {marker}" if marker else "")
    if source and marker:
        source["marker"] = marker
    yield Entry(canonicalize_name(name), requirement, source, bool(details.get("optional")))

"""A published release, and which of its wheels this machine can install."""

import contextlib
import functools
from collections.abc import Iterable

from msgspec import Struct
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from torchmatrix.envs.pythons import KNOWN, in_order


class Release(Struct, frozen=True, kw_only=True):
    version: str
    pythons: tuple[str, ...] = ()  # those with a wheel for this machine
    wheel_bytes: int | None = None
    yanked: bool = False


class Wheel(Struct, frozen=True):
    """A file as an index lists it."""

    filename: str
    requires_python: str | None = None
    size: int | None = None
    yanked: bool = False


def releases_of(wheels: Iterable[Wheel]) -> list[Release]:
    """Return the wheels' releases, oldest first. One without a wheel for this machine is kept, for a message."""
    usable: dict[Version, list[tuple[Wheel, list[str]]]] = {}
    for wheel in wheels:
        try:
            name, version, _, wheel_tags = parse_wheel_filename(wheel.filename)
        except InvalidWheelFilename:
            continue
        if name != "torch":
            continue
        pythons = [python for python in KNOWN if wheel_tags & _tags(python) and _allows(wheel.requires_python, python)]
        usable.setdefault(version, []).extend([(wheel, pythons)] if pythons else [])
    return [_release(version, usable[version]) for version in sorted(usable)]


def versions_of(wheels: Iterable[Wheel]) -> list[str]:
    """Return the final releases that have a wheel, oldest first."""
    found = set()
    for wheel in (each for each in wheels if not each.yanked):
        with contextlib.suppress(InvalidWheelFilename):
            found.add(parse_wheel_filename(wheel.filename)[1])
    return [str(each) for each in sorted(found) if not each.is_prerelease]


def _release(version: Version, files: list[tuple[Wheel, list[str]]]) -> Release:
    standing = [(wheel, pythons) for wheel, pythons in files if not wheel.yanked]
    return Release(
        version=str(version),
        pythons=in_order(python for _, pythons in standing or files for python in pythons),
        wheel_bytes=max((wheel.size for wheel, _ in files if wheel.size), default=None),
        yanked=bool(files) and not standing,
    )


@functools.cache
def _tags(python: str) -> frozenset[tags.Tag]:
    return frozenset(tags_for(python))


def tags_for(python: str) -> list[tags.Tag]:
    """Return the kinds of wheel that a Python takes on this machine, the best first."""
    version = (3, int(python.removeprefix("3.")))
    abi = "cp" + python.replace(".", "")
    platforms = list(tags.platform_tags())
    return [*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, abi, platforms)]


def _allows(requires_python: str | None, python: str) -> bool:
    try:
        allowed = SpecifierSet(requires_python or "")
    except InvalidSpecifier:  # installers ignore a malformed one too
        return True
    # The patch is not known yet, and ">=3.9.2" does not rule out 3.9.
    return f"{python}.0" in allowed or f"{python}.99" in allowed

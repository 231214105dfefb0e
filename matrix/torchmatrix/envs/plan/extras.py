"""Extra packages: from --with, requirements files and a script's inline metadata."""

import os
import re
import tempfile
import tokenize
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchmatrix.envs.index.settings import read_indexes, without_login
from torchmatrix.envs.plan.pip_options import OptionLine, with_options
from torchmatrix.envs.project import origins
from torchmatrix.envs.project.manifest import read_text
from torchmatrix.errors import InputError
from torchmatrix.model.columns import OwnIndex
from torchmatrix.privacy import scrub

_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")
# These choose where packages come from and in what form.
_SOURCE_OPTION = re.compile(
    r"-[if]|--(index-url|pypi-url|extra-index-url|find-links|trusted-host|pre|prefer-binary|no-index"
    r"|require-hashes|only-binary|no-binary|use-feature)\b"
)
_OWN_OPTIONS = re.compile(r"(?<=\S)\s+(?:--[a-z]|-C).*")  # after a package, such as its hashes
# A folder in place of a package, with its extras: `.`, `-e .` or `../mine[test]`.
LOCAL_PROJECT = re.compile(
    r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?((?:\.{1,2}|~|(?=/))(?:/[^\[]*)?)(?<!\.whl)(\[.*\])?"
)


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def checked(packages: Iterable[str]) -> tuple[str, ...]:
    """Return requirements in standard form, so that none can be taken for an option of the installer."""
    requirements = tuple(_standard(package, Path.cwd()) for package in packages)
    if any(name_of(requirement) == "torch" for requirement in requirements):
        raise InputError("torch cannot be an extra package: choose its release with --torch.")
    return requirements


def pin(package: str, version: str, *, newest_patch: bool = False) -> str:
    """Return the requirement for one version of a package. With `newest_patch`, 1.24 stands for 1.24.*."""
    try:
        parsed = Version(version.removeprefix("==").removesuffix(".*"))
    except InvalidVersion:
        raise InputError(f"{version!r} is not a version of {package}. Give one such as 1.26 or 1.26.4.") from None
    partial = version.endswith(".*") or (newest_patch and len(parsed.release) < 3)
    return checked([f"{package}=={parsed}{'.*' if partial and str(parsed) == parsed.base_version else ''}"])[0]


def read_requirements(path: Path) -> list[str]:
    """Return what a pip requirements file asks for, apart from torch and its GPU libraries. A project is its path."""
    return without_torch(read_file(path, []))


def places_in(files: Iterable[Path]) -> origins.Needs:
    """Return where requirements files take their packages from."""
    options: list[OptionLine] = []
    for path in files:
        read_file(path, options)
    return with_options([], options)


def inline_requirements(script: Path) -> list[str]:
    """Return the dependencies in a script's PEP 723 block, apart from torch and its GPU libraries."""
    block = _script_block(script)
    listed = block.get("dependencies", [])
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        raise InputError(f"In {script}, 'dependencies' must be a list of strings.")
    stated = origins.of_uv(block.get("tool", {}).get("uv", {}), script.absolute().parent)
    needs = stated.apply((_standard(item, script.parent, f" in {script}") for item in listed), None, Path)
    for index in beyond_settings(needs.indexes):
        raise InputError(
            f"{script} takes packages from {without_login(index.url)}, and another index may have a stranger's of the "
            "same name. Put that address in UV_INDEX."
        )
    folders = (f"{folder}[{','.join(own)}]" if own else str(folder) for folder, own in needs.folders.values())
    return without_torch([*needs.requirements, *folders])


def beyond_settings(indexes: Sequence[OwnIndex]) -> list[OwnIndex]:
    """Return those that the user's own settings lack, or do not prefer to the default one."""
    if not indexes:
        return []
    settings = read_indexes()
    known = {without_login(each).rstrip("/") for each in settings.addresses()} if settings.stops_at_first else set()
    return [each for each in indexes if without_login(each.url).rstrip("/") not in known]


def without_torch(requirements: Iterable[str]) -> list[str]:
    unique = dict.fromkeys(requirements)
    return [
        each for each in unique if LOCAL_PROJECT.fullmatch(each) or not origins.PART_OF_TORCH.fullmatch(name_of(each))
    ]


def read_file(path: Path, options: list[OptionLine], parents: tuple[Path, ...] = ()) -> list[str]:
    if path.resolve() in parents:
        raise InputError(f"{path} includes itself.")
    return read_lines(read_text(path).replace("\\\n", " ").splitlines(), path.absolute(), options, parents)


def read_lines(
    lines: Iterable[str], path: Path, options: list[OptionLine], parents: tuple[Path, ...] = ()
) -> list[str]:
    """Return the requirements in some lines of a file, and add those that hold pip's options to `options`."""
    requirements = []
    for raw in lines:
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        line = re.sub(r"\$\{(\w+)\}", lambda variable: os.environ.get(variable[1], variable[0]), line)
        if include := _INCLUDE.fullmatch(line):
            requirements += read_file(path.parent / include[1], options, (*parents, path.resolve()))
        elif _SOURCE_OPTION.match(line):
            options.append(OptionLine(line, path))
        elif local := LOCAL_PROJECT.fullmatch(line):
            requirements.append(
                line
                if os.path.isabs(local[1]) or local[1][0] == "~"
                else f"{Path(local[1]).absolute()}{local[2] or ''}"
            )
        elif line:
            requirements.append(_standard(_OWN_OPTIONS.sub("", line), path.parent, f" in {path}"))
    return requirements


def _script_block(script: Path) -> dict[str, Any]:
    if b"# /// script" not in script.read_bytes():  # which spares most runs the import of nox
        return {}
    from nox.project import load_toml

    with tokenize.open(script) as file, tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "script.py")).write_text(file.read(), encoding="utf-8")  # nox goes by the suffix
        try:
            return load_toml(copy, missing_ok=True)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The '# /// script' block of {script} is not valid TOML: {error}.") from None
        except ValueError:
            raise InputError(f"{script} has several '# /// script' blocks. Keep one.") from None


def _standard(text: str, folder: Path, where: str = "") -> str:
    text = text.strip()
    try:
        if text.endswith(".whl") and os.path.isfile(wheel := folder / os.path.expanduser(text)):
            return f"{parse_wheel_filename(wheel.name)[0]} @ {wheel.absolute().as_uri()}"
        return str(Requirement(text))
    except (InvalidRequirement, InvalidWheelFilename):
        raise InputError(
            f"{scrub(text)!r}{where} is not a package. Give a name such as einops or 'numpy<2', "
            "the path of a wheel, or 'NAME @ URL'."
        ) from None

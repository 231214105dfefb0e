"""The options in a requirements file that say where packages come from, read as pip reads them."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchmatrix.envs.index.settings import as_address, local_path
from torchmatrix.envs.project import origins
from torchmatrix.envs.project.origins import Needs
from torchmatrix.errors import InputError
from torchmatrix.model.columns import PipOptions
from torchmatrix.privacy import scrub

_PARSER = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
_PARSER.add_argument("-i", "--index-url", "--pypi-url")
_PARSER.add_argument("--no-index", action="store_true")
for _flags in (["--extra-index-url"], ["-f", "--find-links"], ["--trusted-host"]):
    _PARSER.add_argument(*_flags, action="append", default=[])


class OptionLine(NamedTuple):
    text: str
    file: Path


def with_options(requirements: list[str], lines: Sequence[OptionLine]) -> Needs:
    """Return requirements with the places that these lines name. PyTorch's index is for --torch to choose."""
    parsed = [(_parsed(line), line.file) for line in lines]
    no_index = any(each.no_index for each, _ in parsed)
    default = [each.index_url for each, _ in parsed if each.index_url][-1:]
    addresses = [] if no_index else [*default, *(url for each, _ in parsed for url in each.extra_index_url)]
    links = [_link(place, file) for each, file in parsed for place in each.find_links]
    replaces_default = any(map(origins.is_private, default)) and not any(map(origins.is_public, addresses))
    options = PipOptions(
        links=tuple(dict.fromkeys(filter(origins.is_private, links))),
        trusted=tuple(host for each, _ in parsed for host in each.trusted_host),
        is_closed=no_index or replaces_default,
    )
    indexes = [origins.declared_index({"url": each}, Path.cwd()) for each in addresses if origins.is_private(each)]
    return Needs(requirements, indexes, {}, [options] if options != PipOptions() else ())


def merged(options: Sequence[PipOptions]) -> PipOptions | None:
    """Return what several files say together, as when pip is given them all."""
    links = dict.fromkeys(link for each in options for link in each.links)
    trusted = dict.fromkeys(host for each in options for host in each.trusted)
    is_closed = any(each.is_closed for each in options)
    return PipOptions(links=tuple(links), trusted=tuple(trusted), is_closed=is_closed) if options else None


def _parsed(line: OptionLine) -> argparse.Namespace:
    try:
        return _PARSER.parse_known_args(shlex.split(line.text))[0]
    except (argparse.ArgumentError, ValueError) as error:
        raise InputError(f"{scrub(line.text)!r} in {line.file} cannot be read: {error}.") from None


def _link(place: str, file: Path) -> str:
    beside = file.parent / place
    address = as_address(str(beside) if "://" not in place and beside.exists() else place)
    if (path := local_path(address)) and not path.exists():
        raise InputError(
            f"{file} takes packages from {place}, where there is nothing, and an index may have a stranger's of the "
            "same name. Correct that line."
        )
    return address

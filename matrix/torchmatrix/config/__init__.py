"""Joins flags and the configuration file into Settings. Flags win."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from torchmatrix.config.file import read_file
from torchmatrix.config.options import declared
from torchmatrix.config.reading import read_options
from torchmatrix.config.settings import Settings, defaults_of
from torchmatrix.errors import InputError
from torchmatrix.privacy import lacks_secrets, remember_secrets

S = TypeVar("S", bound=Struct)


def load_settings(
    flags: Mapping[str, Any], config: Path | None = None, stored: Settings | None = None, job: str = "run"
) -> Settings:
    """Return the settings for the given flags, by key. A resumed run's stored settings replace the file.

    Only what held a secret is read again, and acceptances, since they change no measurement.
    """
    settings = stored or defaults_of(job)
    lacking = [key for key, each in declared(Settings).items() if stored and lacks_secrets(each.value_in(stored))]
    configured = {key: value for key, value in read_file(config).items() if not stored or key in ("accepted", *lacking)}
    if job in ("audit", "sweep"):  # they run a program by itself
        configured.pop("load", None)
    given = configured | read_options(flags)
    for key, value in given.items():
        settings = _with(settings, declared(Settings)[key].place, value)
    remember_secrets(settings)
    for each in (declared(Settings)[key] for key in lacking if key not in given):
        was = each.value_in(settings)
        shown = shlex.join(was) if isinstance(was, tuple) else was
        raise InputError(f"cannot resume yet: give {each.option.flag} again, as its secret was not stored ({shown})")
    return settings


def _with(struct: S, place: Sequence[str], value: Any) -> S:
    name, *deeper = place
    return replace(struct, **{name: _with(getattr(struct, name), deeper, value) if deeper else value})

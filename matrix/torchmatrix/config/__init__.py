"""Joins flags and the configuration file into Settings. Flags win."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from torchmatrix.config.file import read_file
from torchmatrix.config.options import declared
from torchmatrix.config.reading import read_options
from torchmatrix.config.settings import Settings, Sources, defaults_of

S = TypeVar("S", bound=Struct)


def load_settings(
    flags: Mapping[str, Any], config: Path | None = None, stored: Settings | None = None, job: str = "run"
) -> Settings:
    """Return the settings for the given flags, by key. A resumed run's stored settings replace the file.

    Only acceptances are read again, since they change no measurement.
    """
    settings = stored or defaults_of(job)
    configured = {key: value for key, value in read_file(config).items() if not stored or key == "accepted"}
    for key, value in (configured | read_options(flags)).items():
        settings = _with(settings, declared(Settings)[key].place, value)
    return settings


def load_sources(config: Path | None = None) -> Sources:
    return load_settings({}, config).sources


def _with(struct: S, place: Sequence[str], value: Any) -> S:
    name, *deeper = place
    return replace(struct, **{name: _with(getattr(struct, name), deeper, value) if deeper else value})

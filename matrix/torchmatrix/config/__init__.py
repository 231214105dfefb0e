"""Joins flags and the configuration file into Settings. Flags win."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from torchmatrix.config.file import read_file
from torchmatrix.config.keys import KEYS, READERS, read_table
from torchmatrix.config.settings import Settings
from torchmatrix.model.columns import Sources


def load_settings(flags: Mapping[str, Any], config: Path | None = None, stored: Settings | None = None) -> Settings:
    """`flags` holds those that were given, by their key in the file. A resumed run's settings replace the file."""
    settings = stored or Settings()
    for key, value in (({} if stored else read_file(config)) | read_table(flags, READERS)).items():
        outer, _, inner = KEYS[key][1].partition(".")
        settings = replace(settings, **{outer: replace(getattr(settings, outer), **{inner: value}) if inner else value})
    return settings


def load_sources(config: Path | None = None) -> Sources:
    return load_settings({}, config).sources

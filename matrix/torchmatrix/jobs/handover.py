"""Hands a run's secrets to its shards in a variable, since their folders must not hold any."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.measure.workers.staging import HANDED_OVER
from torchmatrix.model.columns import Column
from torchmatrix.privacy import lacks_secrets, without_typed_secrets

_Handed = tuple[Settings, tuple[Column, ...]]


@contextlib.contextmanager
def handing_over(settings: Settings, columns: Sequence[Column]) -> Iterator[None]:
    """Set the variable for the processes and jobs that start in this block, if there is a secret."""
    if without_typed_secrets(whole := (settings, tuple(columns))) != whole:
        os.environ[HANDED_OVER] = msgspec.json.encode(whole).decode()
    try:
        yield
    finally:
        os.environ.pop(HANDED_OVER, None)


def with_handed_secrets(stored: Settings) -> Settings:
    if (handed := _handed()) is None:
        return stored
    lacking = [name for name in stored.__struct_fields__ if lacks_secrets(getattr(stored, name))]
    settings = replace(stored, **{name: getattr(handed[0], name) for name in lacking})
    return replace(settings, sources=replace(settings.sources, offline=stored.sources.offline))


def handed_columns() -> Sequence[Column]:
    return handed[1] if (handed := _handed()) else ()


def _handed() -> _Handed | None:
    return msgspec.json.decode(os.environ[HANDED_OVER], type=_Handed) if HANDED_OVER in os.environ else None

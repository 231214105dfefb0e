"""Spells settings out as the flags of a command that measures the same way."""

import shlex
from collections.abc import Iterator

from torchmatrix.config.options import declared
from torchmatrix.config.settings import Settings
from torchmatrix.privacy import remember_secrets, without_typed_secrets


def rerun_flags(settings: Settings) -> Iterator[str]:
    """Yield the words for every such option that is not at its default."""
    remember_secrets(settings)  # a folder of format 1 may hold some
    settings = without_typed_secrets(settings)
    for each in declared(Settings).values():
        value = each.value_in(settings)
        if not each.option.rerun or value == each.value_in(Settings()):
            continue
        if value is True:
            yield each.option.flag
            continue
        for item in value if each.repeats else [shlex.join(value) if isinstance(value, tuple) else value]:
            yield from (each.option.flag, f"{item:g}" if isinstance(item, float) else str(item))

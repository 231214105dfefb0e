"""Declares an option, and finds the declarations in a struct. Flags, keys, checks and help all follow from them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, inspect

MEASURING = ("run", "bisect", "explain", "fix", "audit", "sweep")
SELECTING = ("run", "bisect", "explain", "fix", "list")


class Option(NamedTuple):
    usage: str  # "--threads N", a switch such as "--all", or the bare key of an option that has no flag
    help: str = ""
    commands: tuple[str, ...] = MEASURING  # those that take the flag
    once: bool = False  # the flag gives a whole list, and is not repeated
    rerun: bool = False  # a command that measures the same way must repeat it
    fixed: bool = False  # a resumed run cannot change it
    short: str = ""  # another flag for it, such as "-c"

    @property
    def flag(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def metavar(self) -> str:
        return self.usage.partition(" ")[2]

    @property
    def key(self) -> str:
        """Its name in a configuration file."""
        return self.flag.partition("/")[0].lstrip("-")


class Declared(NamedTuple):
    """An option at its place in the settings."""

    option: Option
    place: tuple[str, ...]  # the attributes that lead to it
    kind: inspect.Type
    annotation: Any

    def value_in(self, settings: Struct) -> Any:
        return functools.reduce(getattr, self.place, settings)

    @property
    def repeats(self) -> bool:
        """Whether the flag may be given several times."""
        return isinstance(getattr(self.kind, "type", None), inspect.VarTupleType) and not self.option.once


def option(usage: str, help: str = "", *, parse: Callable[[Any], Any] | None = None, **details: Any) -> Meta:
    """Return the annotation that makes a field an option. `parse` reads forms that only this option takes."""
    return Meta(extra={"option": Option(usage, help, **details), **({"parse": parse} if parse else {})})


@functools.cache
def declared(struct: type[Struct]) -> dict[str, Declared]:
    """Return the options of a struct and of the structs inside it, by key."""
    return {found.option.key: found for found in _declared(struct, ())}


def _declared(struct: type[Struct], above: tuple[str, ...]) -> Iterator[Declared]:
    for field in msgspec.structs.fields(struct):
        kind = inspect.type_info(field.type)
        if isinstance(kind, inspect.StructType):
            yield from _declared(kind.cls, (*above, field.name))
        elif isinstance(kind, inspect.Metadata) and kind.extra:
            yield Declared(kind.extra["option"], (*above, field.name), kind, field.type)

"""What is kept of one run of an ordinary test."""

from typing import Any

from msgspec import Struct

from torchmatrix.model.records import Ended, Leaf

Warned = tuple[str, str, str, int]  # category, text, file and line


class ModuleCall(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The fields are those of portable.tests.ModuleCall."""

    key: str
    kind: str
    name: str = ""
    file: str = ""
    line: int = 0
    given: str = ""
    drew: bool = False
    leaves: tuple[Leaf, ...] = ()


class Calls(Struct, frozen=True, omit_defaults=True):
    kept: tuple[ModuleCall, ...] = ()
    made: int = 0  # not counting those inside others


class Outcome(Struct, frozen=True, kw_only=True):
    """One run of one test."""

    ended: Ended | None = None  # unless it passed
    seconds: float = 0.0
    warned: tuple[Warned, ...] = ()
    calls: Calls = Calls()
    lacks: dict[str, dict[str, str]] = {}  # by question and name: why a patch cannot be relied on
    reply: dict[str, Any] = {}  # of its process, as that of any other case that fails or warns

"""fix.json: the edits of upgrade.patch, and what they leave. Lines are those of the files before the patch."""

from msgspec import Struct

from torchmatrix.model import FORMAT


class Edit(Struct, frozen=True, kw_only=True):
    file: str  # as in the patch
    line: int
    reason: str
    question: str = "failure"


class Remaining(Struct, frozen=True, kw_only=True):
    question: str
    file: str | None = None
    line: int | None = None
    summary: str


class Library(Struct, frozen=True, kw_only=True):
    """A library inside which the new release fails."""

    name: str
    installed: str
    works_from: str = ""  # the oldest version that was seen to get past the error
    is_oldest: bool = True  # the search came to its end
    fails_in: tuple[str, ...] = ()  # the other versions that were tried


class Fix(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    base: str
    column: str
    edits: tuple[Edit, ...]
    verified: bool  # every question that was asked passes, for the patched program against the original
    remaining: tuple[Remaining, ...]
    libraries: tuple[Library, ...] = ()
    warnings: tuple[Remaining, ...] = ()  # deprecations that no edit removed; they are not in the way
    runs_on_base: bool | None = None  # whether the patched program still runs on the old release
    on_base: Remaining | None = None  # how it fails there; this line is the patched file's
    applied: bool = False
    folder: str = "."  # in which the patch applies
    diff: str = ""

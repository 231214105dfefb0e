"""The findings of a suite's ordinary tests, as results.json groups them."""

from typing import Literal

from msgspec import Struct

# In the order in which they are shown. The first two are for the worse.
GroupKind = Literal["fails", "result", "warning", "fails in both", "chance", "not run", "passes"]


class Group(Struct, frozen=True, kw_only=True):
    """The tests that have one finding with one cause."""

    kind: GroupKind
    question: str
    base: str
    column: str
    cases: tuple[str, ...]
    cause: str = ""  # an error's type, a warning's category, a module's class or the reason for a skip
    file: str | None = None
    line: int | None = None
    message: str = ""  # the first test's error, warning or change
    is_worse: bool = False
    summary: str = ""  # whole sentences

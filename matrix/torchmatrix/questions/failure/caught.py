"""Finds the errors that a program catches in one column only. It then runs on, along another path."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, place

WATCH: Task = {"watch": {"caught": {}}}
_MOST_NAMED, _LONGEST = 3, 200


class Caught(NamedTuple):
    file: str
    line: int
    error: str
    functions: tuple[str, ...]

    @property
    def kind(self) -> tuple[str, int, str]:
        """What tells it from others. Its words change from release to release."""
        return self.file, self.line, self.error.partition(":")[0]


def caught_in(pair: Pair, reply: Mapping[str, Any]) -> list[Caught]:
    """Leave out the error that ended the process."""
    ending = tuple(reply.get("place") or ())[:2]
    return [
        Caught(pair.case.short_name(each["file"]), each["line"], each["error"], tuple(each["functions"]))
        for each in reply.get("watched", {}).get("caught", ())
        if (each["file"], each["line"]) != ending
    ]


def may_catch(pair: Pair) -> bool:
    """Return whether any of the user's files that the case loaded has a handler, which is worth two more processes."""
    folder = Path(pair.case.file).parent
    files = [Path(pair.case.file), *(folder / name for name in pair.log.sources[pair.case.id])]
    return any(each.is_file() and re.search(rb"except\b|suppress", each.read_bytes()) for each in files)


def sentences(lab: Lab, pair: Pair, steps: int | None) -> Iterator[str]:
    both = [caught_in(pair, lab.watch(pair.case, side, WATCH, steps).reply) for side in pair.sides]
    for side, own, other in zip(pair.sides[::-1], both[::-1], both, strict=True):
        for each in [each for each in own if each.kind not in {one.kind for one in other}][:_MOST_NAMED]:
            error = " ".join(each.error.split())[:_LONGEST].rstrip(".")
            yield f"Only in {side}, the program catches an error from {place(each.file, each.line)}: {error}."

"""Runs the edited program in one column, to see how far it gets and what it warns of."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.jobs.fix.copy import PrivateCopy
from torchmatrix.jobs.fix.source.edits import Edit
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, Watched
from torchmatrix.questions.failure import caught
from torchmatrix.questions.late.closer import short_lab
from torchmatrix.questions.late.observed import late_of

_INSTALLED = re.compile(r"-packages/(\w+)")
Place = tuple[str, int]


class Warned(NamedTuple):
    file: str
    line: int
    message: str


class Outcome(NamedTuple):
    error: str = ""
    place: Place = ("", 0)
    functions: Sequence[str] = ()
    library: str = ""  # the package, other than torch, inside which it failed
    lines: frozenset[Place] = frozenset()  # of the user's that were run
    warnings: Sequence[Warned] = ()

    @property
    def failure(self) -> tuple[Place, str]:
        return self.place, re.sub(r"0x[0-9a-f]+", "", self.error)


class Trials:
    def __init__(self, lab: Lab, pair: Pair, copy: PrivateCopy, column: str, is_short: bool = False) -> None:
        self.lab, self.pair, self.copy, self.column, self.is_short, self.count = lab, pair, copy, column, is_short, 0
        first = pair.check(pair.base)
        # As far as the baseline's first run went, or to the end with the loops cut short.
        self.steps = first.steps if first.stopped and not is_short else None

    def run(self, edits: Sequence[Edit]) -> Outcome:
        self.copy.hold(edits)
        self.count += 1
        return self.run_in(self.column)

    def run_in(self, column: str) -> Outcome:
        """Run the copy as it is."""
        options = Task(watch={"warned": {}})
        options |= {"late": {"covers": True}} if self.pair.is_program else {}
        return self._outcome(self.lab.watch(self.pair.case, column, options, self.steps))

    def _outcome(self, watched: Watched) -> Outcome:
        reply, name = watched.reply, functools.cache(self.pair.case.short_name)
        file, line, _ = reply.get("place") or ("", 0, "")
        files = [each for each, _, _ in reply.get("frames", ())]
        below = files[len(files) - files[::-1].index(file) :] if file in files else files
        libraries = [found[1] for each in below if (found := _INSTALLED.search(each)) and found[1] != "torch"]
        return Outcome(
            error=watched.error and reply.get("error", watched.error),
            place=(name(file), line),
            functions=reply.get("functions", ()),
            library=libraries[-1] if libraries else "",
            lines=frozenset((name(each), at) for each, at in reply.get("late", {}).get("lines", ())),
            warnings=[Warned(name(each[2]), each[3], each[1]) for each in reply.get("watched", {}).get("warned", ())],
        )


class CaughtTrials(Trials):
    """Trials in which an error counts as a failure even where it is caught, unless the baseline has it too."""

    @functools.cached_property
    def _usual(self) -> set[object]:
        reply = self.lab.watch(self.pair.case, self.pair.base, caught.WATCH, self.steps).reply
        return {each.kind for each in caught.caught_in(self.pair, reply)}

    def run_in(self, column: str) -> Outcome:
        watched = self.lab.watch(self.pair.case, column, caught.WATCH, self.steps)
        for each in (each for each in caught.caught_in(self.pair, watched.reply) if each.kind not in self._usual):
            return Outcome(each.error, (each.file, each.line), each.functions)
        return self._outcome(watched)


@contextlib.contextmanager
def trials_of(
    lab: Lab, pair: Pair, copy: PrivateCopy, column: str = "", kind: type[Trials] = Trials
) -> Iterator[Trials]:
    """Give trials of the sort in which the pair's column fails, or else of the sort that runs most of the program."""
    late = None if pair.failures else late_of(pair)
    is_resumed = bool(late and late.resumed and late.resumed.fails_in and not (late.short and late.short.fails_in))
    if late and (is_resumed or (late.short and (late.short.fails_in or not late.short.sides[0].ended))):
        with short_lab(lab, pair, is_resumed) as own:
            yield kind(own, pair, copy, column or pair.column, is_short=True)
    else:
        yield kind(lab, pair, copy, column or pair.column)

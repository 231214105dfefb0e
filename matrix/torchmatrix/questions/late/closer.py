"""Has a question look at the late code with its own further processes, where the pass gives reason to."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct

from torchmatrix.questions.base import Finding, Lab, Pair, Question
from torchmatrix.questions.late.observed import Late, Pass, as_pair, late_of
from torchmatrix.questions.late.running import Passes, ShortLab

_MORE_ON_THE_HOST, _MORE_BYTES = 1.25, 64 << 20  # one process a column cannot show less


class Closer(Struct, frozen=True):
    is_resumed: bool
    gathered: Any


def look_closer(lab: Lab, pair: Pair, late: Late, question: Question[Any]) -> Closer | None:
    for found in filter(None, (late.short, late.resumed)):
        short, is_resumed = as_pair(pair, found.sides), found is late.resumed
        if not found.is_alike or (is_resumed and question.name != "result"):
            continue
        if question.name == "compile":
            return Closer(False, {})  # its counts need no further process, and its time is that of the first steps
        is_suspect = found.is_suspect if question.name == "result" else _needs_more(question, short)
        if is_suspect:
            with short_lab(lab, pair, is_resumed) as own:
                return Closer(is_resumed, question.gather(own, short))
    return None


def pass_of(late: Late, closer: Closer) -> Pass:
    return cast(Pass, late.resumed if closer.is_resumed else late.short)


@contextlib.contextmanager
def short_lab(lab: Lab, pair: Pair, is_resumed: bool, **options: Any) -> Iterator[Lab]:
    passes = Passes(lab, pair, (), (late_of(pair) or Late()).evaluates_whole)
    with contextlib.ExitStack() as stack:
        planted = stack.enter_context(passes.baseline_files()) if is_resumed else {}
        yield cast(Lab, ShortLab(lab, passes.order | planted, **options))


def peaks_that_rose(found: Finding[Any]) -> list[Any]:
    """Leave out growth, which means nothing over passes that are not in a row."""
    changes: Any = found.adds.get("memory", ())
    on_the_device = [each for each in changes if each.kind in ("allocated", "reserved") and each.verdict == "more"]
    host = (each for each in changes if each.kind == "host")
    return on_the_device + [
        each for each in host if each.column_bytes > _MORE_ON_THE_HOST * each.base_bytes + _MORE_BYTES
    ]


def _needs_more(question: Question[Any], short: Pair) -> bool:
    return question.name == "memory" and bool(peaks_that_rose(question.find(short, None)))

"""Words what a program's late code, its lines that were not run and its saved files add to an answer."""

from collections.abc import Iterator
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.answers import SavedFile
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Finding, Pair, Question, place
from torchmatrix.questions.failure.wording import at, shortened
from torchmatrix.questions.late.findings import Cause, Extended
from torchmatrix.questions.late.observed import Pass, Removed, Side

MOST_CAUSES = 3
_SHORT = "With its loops cut short"


def summary(question: Question[Any], pair: Pair, found: Finding[Any]) -> str:
    more: Extended = found.late
    if more.short and more.closer:
        start = (
            "Resumed from the baseline's files"
            if more.closer.is_resumed
            else "In its late code, with its loops cut short"
        )
        return f"{start}: {question.summary(more.short, found.facts)}"
    said = [] if more.is_change else [question.summary(pair, found.facts)]
    if question.name == "failure":
        said += [cause(pair, each) for each in more.causes[:MOST_CAUSES]]
        if left := len(more.causes[MOST_CAUSES:]):
            said.append(f"There {'is' if left == 1 else 'are'} {left} more, which `explain` lists.")
        said += _how_far(more.late.short) if more.late.short and not more.late.short.fails_in else ()
        if (short := more.late.short) and short.fails_in == pair.base and _has_ended(short.sides[1]):
            said.append(f"In {pair.column} it runs to its end.")
    elif question.name == "result" and more.late.short and found.status == "same":
        said.append(_compared(more.late.short, more.closer is not None))
    return " ".join(said)


def cause(pair: Pair, found: Cause) -> str:
    if isinstance(found, Ended):
        when = f", after step {found.step:,}" * bool(found.step)
        return f"{found.column} fails{at(found)}{when}, reached with its loops cut short: {_error(found.message)}"
    if isinstance(found, SavedFile):
        return f"{found.read_by} cannot use {found.path} as {found.written_by} saves it: {_error(found.error)}"
    return f"{place(found.use.file, found.use.line)} was not run, and would fail in {pair.column}: {gone(found)}."


def gone(found: Removed) -> str:
    return f"{found.use.name}() has no `{found.keyword}`" if found.keyword else f"`{found.use.name}` is gone"


def _has_ended(side: Side) -> bool:
    return not (side.ended or side.checked.stopped)


def _how_far(short: Pass) -> Iterator[str]:
    failed = [shortened(each.ended) for each in short.sides if each.ended]
    if short.is_apart:
        where = f"{failed[0].column}{at(failed[0])}, which the other column does not run"
        yield f"{_SHORT} it fails in {where}: {_error(failed[0].message)}"
    elif failed:
        where = "both columns" if len(failed) > 1 else f"{failed[0].column}, in some tries,"
        where += f"{at(failed[0])}, which the shortening may cause"
        yield f"{_SHORT} it fails in {where}: {_error(failed[0].message)}"
        yield "The code after that has not been run."
    elif stopped := [each for each in short.sides if each.checked.stopped]:
        after = f" after step {stopped[0].step:,}" * bool(stopped[0].step)
        yield f"{_SHORT} it did not reach its end in time. The code{after or ' at its end'} has not been run."
    else:
        yield f"{_SHORT} it runs to its end."


def _compared(short: Pass, was_looked_at: bool) -> str:
    if not all(each.calls or each.checked.steps for each in short.sides):
        return "Its later code was not reached."
    if not short.is_alike:
        return "Its later code was not compared, as the two runs took different paths through it."
    if was_looked_at or not (short.has_drifted or short.is_suspect):
        return "Its later code agrees, as far as it was run."
    if short.is_suspect:
        return "The comparison of its later code could not be completed."
    if short.evaluations:
        calls = units.count(short.evaluations, "evaluation call")
        return f"Its later code agrees in {calls} on equal weights; the rest had drifted apart by then."
    return "Its later code was not compared, as the two runs had drifted apart by then."


def _error(message: str) -> str:
    return message if message.endswith(".") else f"{message}."

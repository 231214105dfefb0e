"""Lists what the sign-off has left in the way, each with its line."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from torchmatrix.jobs.fix.failures import ANNOUNCES_A_BREAK
from torchmatrix.jobs.fix.fixer import Fixer, is_in_the_way, warnings_of
from torchmatrix.jobs.fix.source.reading import Uneditable
from torchmatrix.model.answers import Answer
from torchmatrix.model.fix import Remaining
from torchmatrix.model.results import Results
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Pair
from torchmatrix.questions.failure.wording import first_sentence
from torchmatrix.questions.late import wording as late


def remaining(fixer: Fixer, pairs: Sequence[Pair], results: Results) -> Iterator[Remaining]:
    """A failure is listed without the questions that it leaves unanswered."""
    for pair in pairs:
        own = [each for each in results.answers if each.case == pair.case.id and is_in_the_way(each)]
        has_failed = pair.failures and any(each.question == "failure" for each in own)
        for answer in (each for each in own if not has_failed or each.is_worse or each.question == "failure"):
            for where, summary in _places(fixer, pair, answer, results):
                yield _placed(fixer, pair, Remaining(question=answer.question, summary=summary), where)
        if pair.settings.asks("result") and not own and not _compares_late_code(pair):
            summary = "The edit runs, but it is in late code whose results could not be compared."
            unproven = (each for each in fixer.edits if each.is_late and not each.is_exact)
            yield from (
                Remaining(question="result", file=e.source.name, line=e.line, summary=summary) for e in unproven
            )


def _compares_late_code(pair: Pair) -> bool:
    if not (more := find(ALL["result"], pair).late):
        return False
    passes = [each for each in (more.late.short, more.late.resumed) if each]
    return all(each.is_alike and (more.closer or not (each.has_drifted or each.is_suspect)) for each in passes)


def warnings(fixer: Fixer, pairs: Sequence[Pair]) -> Iterator[Remaining]:
    for pair in pairs:
        for each in dict.fromkeys(each for own in warnings_of(pair) for each in own):
            if ANNOUNCES_A_BREAK.search(each.message):
                yield _placed(fixer, pair, Remaining(question="failure", summary=first_sentence(each.message)), each)


def _places(fixer: Fixer, pair: Pair, answer: Answer, results: Results) -> Iterator[tuple[Any, str]]:
    """Yield something with a `file` and a `line`, or None, and the summary that goes with it."""
    if answer.question == "failure":
        found = find(ALL["failure"], pair)
        causes = found.late.causes if found.late else ()
        if pair.failures or not causes:
            yield next(reversed(pair.failures), None), answer.summary
        yield from ((getattr(each, "use", each), late.cause(pair, each)) for each in causes)
        return
    fields = fixer.explanations.get((answer.case, answer.question), {}) if answer.is_worse else {}
    compiles = [each for each in results.compiles if (each.case, each.column) == (answer.case, answer.column)]
    known = {
        "result": [fields.get("divergence"), *(each for each in results.divergences if each.case == answer.case)],
        "compile": [each for own in compiles for each in (*own.recompiles, *own.breaks)],
        "memory": fields.get("memory_lines", ()),
    }.get(answer.question, ())
    helped = [f"Measured workaround: {each.how}." for each in fields.get("experiments", ()) if each.workaround]
    where = next((each for each in known if each and each.file), None) if answer.is_worse else None
    yield where, " ".join(filter(None, [answer.summary, fields.get("answer"), *helped]))


def _placed(fixer: Fixer, pair: Pair, entry: Remaining, where: Any) -> Remaining:
    if not (where and where.file):
        return entry
    try:
        name = fixer.copy.source(pair.case, where.file).name
    except Uneditable as why:
        name = fixer.copy.name_of(Path(pair.case.folder) / where.file)
        entry = replace(entry, summary=f"{entry.summary} {why}.")
    return replace(entry, file=name, line=where.line or None)

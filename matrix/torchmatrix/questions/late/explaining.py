"""Explains a change in late code as its question does, on the program with its loops cut short."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from torchmatrix.model.answers import SavedFile
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Finding, Lab, Pair, Question, place
from torchmatrix.questions.late import wording
from torchmatrix.questions.late.closer import short_lab
from torchmatrix.questions.late.findings import Extended
from torchmatrix.questions.late.observed import Pass, Side, as_pair


def explain(lab: Lab, question: Question[Any], pair: Pair, found: Finding[Any]) -> dict[str, Any]:
    more: Extended = found.late
    if more.short and more.closer:
        with short_lab(lab, pair, more.closer.is_resumed) as own:
            return question.explain(own, more.short, more.closer.gathered)
    fields: dict[str, Any] = {}
    for failing in (each for each in (more.late.short, more.late.resumed) if each and each.fails_in and not fields):
        fields = _of_failure(lab, question, pair, failing, failing is more.late.resumed)
    said = [wording.cause(pair, each) for each in more.causes]
    advice = [_advice(pair, each) for each in more.causes if isinstance(each, SavedFile)]
    untold = [fields.get("answer", ""), *said[wording.MOST_CAUSES :], *advice]  # by the finding's summary
    said.insert(isinstance(more.causes[0], Ended | SavedFile), fields.get("answer", ""))
    return fields | {"answer": " ".join(filter(None, [*said, *advice])), "cause": " ".join(filter(None, untold))}


def _of_failure(lab: Lab, question: Question[Any], pair: Pair, found: Pass, is_resumed: bool) -> dict[str, Any]:
    """A remedy has helped if the program gets past the line, even where it then fails at another."""
    failed = found.failure
    assert failed
    own_side = next(each for each in found.sides if each.ended is failed)
    later: list[str] = []

    def is_past(reply: Mapping[str, Any]) -> bool:
        file, line, _ = reply.get("place") or ("", 0, "")
        is_new = (pair.case.short_name(file), line) in own_side.covered.not_run
        later.extend([place(pair.case.short_name(file), line)] * is_new)
        return is_new

    sides = [each if each is own_side else _without_failure(each) for each in found.sides]
    with short_lab(lab, pair, is_resumed, is_past=is_past) as own:
        fields = question.explain(own, as_pair(pair, sides), None)
    until = f" It gets as far as {later[-1]}, where it fails for another reason." if later else ""
    tried = [replace(each, summary=each.summary + until * each.workaround) for each in fields.get("experiments", ())]
    return fields | {"experiments": tried}


def _without_failure(side: Side) -> Side:
    return replace(side, ended=None)


def _advice(pair: Pair, file: SavedFile) -> str:
    where = f" ({place(file.file, file.line)})" * bool(file.file)
    return (
        f"Keep {pair.base} until {file.path}{where} has been made again with {pair.column}, from its model's weights."
    )

"""Judges `--fail-on` on a run's answers, and writes the summary that a CI job shows."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from torchmatrix.analysis.sweep import groups
from torchmatrix.errors import TorchmatrixError
from torchmatrix.model.answers import OFFENCES, Answer
from torchmatrix.model.findings import Findings
from torchmatrix.portable.names import TEST
from torchmatrix.privacy import scrubber
from torchmatrix.questions.answering import ALL
from torchmatrix.report.content import sweep
from torchmatrix.report.content.answers import line_of
from torchmatrix.report.content.text import one_line
from torchmatrix.report.formats import render

_MOST_SAID = 10


class Gate(NamedTuple):
    offences: list[str]
    doubts: list[str]  # what keeps it from passing, where nothing trips it


class _Item(NamedTuple):
    sentence: str
    trips: Collection[str]
    blocks: Collection[str]


def gate(findings: Findings, fail_on: Collection[str]) -> Gate:
    items, clean = list(_items(findings)) if fail_on else [], scrubber()

    def said(sentences: list[str]) -> list[str]:
        more = [f"And {len(sentences) - _MOST_SAID} more."] * (len(sentences) > _MOST_SAID)
        return [*(one_line(clean(each)) for each in sentences[:_MOST_SAID]), *more]

    offences = said([each.sentence for each in items if set(each.trips) & set(fail_on)])
    return Gate(
        offences, [] if offences else said([each.sentence for each in items if set(each.blocks) & set(fail_on)])
    )


def _items(findings: Findings) -> Iterator[_Item]:
    yield from (
        _Item(sentence(each), each.trips, each.blocks) for each in findings.results.answers if not each.accepted
    )
    if any(each.kind == TEST for each in findings.results.cases):
        yield from _not_asked_of_tests(findings.results.answers)
    if found := findings.sweep:
        yield from (
            _Item(sweep.sentence(each), groups.TRIPS[each.kind], ()) for each in found.findings if not each.accepted
        )
        yield from (_Item(gap, ("undecided",), groups.WORDS) for gap in sweep.gaps(found))
        yield _Item("A sweep does not check that.", (), set(OFFENCES) - groups.WORDS - {"undecided"})


def _not_asked_of_tests(answers: Sequence[Answer]) -> Iterator[_Item]:
    """A test has answers only to the questions that apply to it. No gate passes on a question that has none."""
    words = {name: {name, *question.words} for name, question in ALL.items()}
    served = {word for name in {each.question for each in answers} for word in words[name]}
    for name in ALL:
        yield _Item(f"No test has an answer for {ALL[name].title}. See docs/suites.md.", (), words[name] - served)


def sentence(answer: Answer) -> str:
    line = line_of(answer)
    return f"{answer.case} in {answer.column} against {answer.base}, {line.title} {line.mark.lower()}: {line.text}"


def write_step_summary(findings: Findings) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(render("md", [findings]) + "\n")
    except OSError as error:
        raise TorchmatrixError(
            f"Cannot append to GITHUB_STEP_SUMMARY={path}: {error.strerror}. Unset it, or name a writable file."
        ) from error

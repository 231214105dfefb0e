"""Words the answers: five lines for one case, a count for each question for many, and the newest column that passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.model import units
from torchmatrix.model.answers import QUESTIONS, TIME, Answer
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import Results
from torchmatrix.questions.answering import ALL

TITLE_WIDTH = 8
_NAMED = 3


class Line(NamedTuple):
    question: str
    title: str
    mark: str
    style: str  # worse, better, same or unchecked
    text: str
    page: str = ""  # of the manual, where the answer calls for a closer look

    def __str__(self) -> str:
        return f"{self.title:{TITLE_WIDTH}} {self.mark}: {self.text}"


class SignOff(NamedTuple):
    heading: str
    lines: list[Line]


def line_of(answer: Answer) -> Line:
    style = ("worse" if answer.is_worse else "better") if answer.status == "changed" else answer.status
    question = ALL[answer.question]
    unknown = "UNDECIDED" if answer.is_undecided else "NOT CHECKED"
    marks = {"worse": question.marks[0], "better": question.marks[1], "same": "same", "unchecked": unknown}
    accepted = f" Accepted: {answer.accepted}" if answer.accepted else ""
    page = question.page if answer.is_asked and style != "same" else ""
    return Line(question.name, question.title, marks[style], style, answer.summary + accepted, page)


def sign_offs(results: Results) -> list[SignOff]:
    """Return each column's answers."""
    found = []
    for column in dict.fromkeys(each.column for each in results.answers):
        own = [each for each in results.answers if each.column == column]
        cases = {each.case for each in own}
        heading = f"{column} against {own[0].base}"
        if len(cases) == 1:
            found.append(SignOff(f"{own[0].case}: {heading}", [line_of(each) for each in own]))
        else:
            lines = [_counted(name, [each for each in own if each.question == name]) for name in QUESTIONS]
            found.append(SignOff(f"{units.count(len(cases), 'case')}: {column} against {results.columns[0].id}", lines))
    return found


def _counted(question: str, answers: Sequence[Answer]) -> Line:
    lines = [line_of(each) for each in answers]
    counts = Counter(each.mark.lower() if each.style != "better" or question == TIME else "better" for each in lines)
    first = min(lines, key=lambda each: ("worse", "better", "same", "unchecked").index(each.style))
    worse = [each.case for each in answers if each.is_worse]
    text = ", ".join(
        f"{count} {mark}" for mark, count in sorted(counts.items(), key=lambda each: each[0] != first.mark.lower())
    )
    if first.style == "unchecked" and len({each.text for each in lines}) == 1:
        return first
    return first._replace(text=text + (f" ({units.listed(worse, _NAMED)})." if worse and question != TIME else "."))


def worst(results: Results) -> list[Answer]:
    """Return the counted answers that changed for the worse, in the order of the questions."""
    return [each for each in results.answers if each.is_worse and each.question != TIME]


def newest_passing(results: Results) -> Iterator[str]:
    """Yield which of several columns is the last to pass, and what stands in the way of each later one."""
    columns = list(dict.fromkeys(each.column for each in results.answers))
    if len(columns) < 2:
        return
    obstacles = {column: _obstacles([each for each in results.answers if each.column == column]) for column in columns}
    passing = [column for column in columns if not obstacles[column]]
    yield (
        f"The newest that passes everything asked is {passing[-1]}."
        if passing
        else "No column passes everything asked."
    )
    for column in columns[columns.index(passing[-1]) + 1 :] if passing else columns:
        yield f"In the way of {column}: {units.listed(obstacles[column])}."


def _obstacles(answers: Sequence[Answer]) -> list[str]:
    open_ones = [each for each in answers if not each.accepted and each.is_asked]
    found = [each for each in open_ones if each.is_worse] or [
        each for each in open_ones if each.question in each.blocks
    ]
    return list(dict.fromkeys(f"{line.title} ({line.mark.lower()})" for line in map(line_of, found)))


def so_far(findings: Findings) -> Iterator[str]:
    """Yield the answers of a run that was interrupted."""
    for each in sign_offs(findings.results):
        yield f"{each.heading}, so far"
        yield from (f"  {line}" for line in each.lines)

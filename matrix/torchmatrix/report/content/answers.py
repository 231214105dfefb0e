"""Words the answers: five lines for one case, a count for each question for many, and the newest column that passes."""

import itertools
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
        return f"{self.title:{TITLE_WIDTH}} {self.mark}" + f": {self.text}" * bool(self.text)


class SignOff(NamedTuple):
    heading: str
    lines: list[Line]
    column: str
    skipped: Sequence[str] = ()  # a sentence for each reason why cases were not run


def line_of(answer: Answer) -> Line:
    style = ("worse" if answer.is_worse else "better") if answer.status == "changed" else answer.status
    question = ALL[answer.question]
    unknown = "UNDECIDED" if answer.is_undecided else "NOT CHECKED"
    marks = {"worse": question.marks[0], "better": question.marks[1], "same": "same", "unchecked": unknown}
    accepted = f" Accepted: {answer.accepted}" if answer.accepted else ""
    page = question.page if answer.is_asked and style != "same" else ""
    if answer.is_unused:
        return Line(question.name, question.title, "not used", style, "")
    return Line(question.name, question.title, marks[style], style, (answer.brief or answer.summary) + accepted, page)


def sign_offs(results: Results) -> list[SignOff]:
    """Return each column's answers to what was asked. A skipped case is counted once, and not for each question."""
    found, asked = [], [each for each in results.answers if each.is_asked]
    for column in dict.fromkeys(each.column for each in asked):
        every, reasons = [each for each in asked if each.column == column], skipped(results, column)
        own, cases = [each for each in every if each.case not in reasons], {each.case for each in every}
        if len(cases) == 1:
            heading, lines = f"{every[0].case}: {column} against {every[0].base}", [line_of(each) for each in own]
        else:
            heading = f"{units.count(len(cases), 'case')}: {column} against {results.columns[0].id}"
            lines = [_counted(name, of) for name in QUESTIONS if (of := [e for e in own if e.question == name])]
        counts = Counter(reasons.values()).most_common()
        said = [f"{units.count(count, 'case')}: {why.rstrip('.')}." for why, count in counts[:_NAMED]]
        if left := sum(count for _, count in counts[_NAMED:]):
            said.append(f"{units.count(left, 'case')} for other reasons.")
        found.append(SignOff(heading, lines, column, said))
    return found


def skipped(results: Results, column: str) -> dict[str, str]:
    """Return the cases that are not meant for a column or its base, each with the reason."""
    why = {(cell.case, cell.column): cell.message for cell in results.cells if cell.status == "skipped"}
    own = [each for each in results.answers if each.column == column and each.is_asked]
    tried = {each.case for each in own if each.status != "unchecked" or each.blocks}
    reasons = {each.case: why.get((each.case, column), why.get((each.case, each.base))) for each in own}
    return {
        case: reason or "no reason given"
        for case, reason in reasons.items()
        if reason is not None and case not in tried
    }


def _counted(question: str, answers: Sequence[Answer]) -> Line:
    lines = [line_of(each) for each in answers]
    counts = Counter(each.mark.lower() if each.style != "better" or question == TIME else "better" for each in lines)
    first = min(lines, key=lambda each: (("worse", "better", "same", "unchecked").index(each.style), not each.text))
    worse = [each.case for each in answers if each.is_worse]
    said = [
        f"{count} {'fail' if mark == 'fails' and count > 1 else mark}"
        for mark, count in sorted(counts.items(), key=lambda each: each[0] != first.mark.lower())
    ]
    said[0] = said[0] if said[1:] else "All " * (len(lines) > 1) + units.count(len(lines), "case")
    said[0] += f" ({units.listed(worse, _NAMED)})" if worse and question != TIME else ""
    if (first.style == "unchecked" or not first.text) and len({each.text for each in lines}) == 1:
        return first
    return first._replace(text=", ".join(said) + ".")


def worst(results: Results) -> list[Answer]:
    """Return the counted answers that changed for the worse, in the order of the questions."""
    return [each for each in results.answers if each.is_worse and each.question != TIME]


def newest_passing(results: Results) -> Iterator[str]:
    """Yield which of several columns is the last to pass, and what stands in the way of each later one."""
    columns = list(dict.fromkeys(each.column for each in results.answers))
    if len(columns) < 2:
        return
    obstacles = {column: _obstacles(results, column) for column in columns}
    passing = [column for column in columns if not obstacles[column]]
    yield (
        f"The newest that passes everything asked is {passing[-1]}."
        if passing
        else "No column passes everything asked."
    )
    for column in columns[columns.index(passing[-1]) + 1 :] if passing else columns:
        yield f"{column} {units.listed(obstacles[column])}."


def _obstacles(results: Results, column: str) -> list[str]:
    """Return what keeps a column from passing, each as the rest of a sentence that begins with its name."""
    own = [each for each in results.answers if each.column == column and not each.accepted and each.is_asked]
    failed = (cell for cell in results.cells if cell.column == column and cell.status == "failed" and cell.file)
    fails = "fails" + "".join(f" at {cell.file}:{cell.line}" for cell in itertools.islice(failed, 1))
    worse = dict.fromkeys(each.question for each in own if each.is_worse)
    unsettled = dict.fromkeys(ALL[each.question].title for each in own if each.question in each.blocks)
    said = [fails if name == "failure" else ALL[name].got_worse[0] for name in worse]
    return said or [f"has no answer for {units.listed([*unsettled])}"] * bool(unsettled)


def so_far(findings: Findings) -> Iterator[str]:
    """Yield the answers of a run that was interrupted."""
    for each in sign_offs(findings.results):
        yield f"{each.heading}, so far"
        yield from (f"  {line}" for line in each.lines)

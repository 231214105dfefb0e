"""Finds the line of the user's code that a changed answer points to, with its source."""

from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.analysis.index import Index
from torchmatrix.model.answers import TIME, Answer, Divergence
from torchmatrix.model.findings import Explanation, Findings
from torchmatrix.model.results import Results
from torchmatrix.privacy import scrub_source
from torchmatrix.report.content.causes import blamed_line

_NOTABLE = 0.25  # of a change in memory
_ROLES = {"update": "the optimizer's step", "input": "where the model is called"}


class Place(NamedTuple):
    file: str
    line: int
    role: str = ""  # what the line has to do with the change, where it does not make it itself
    code: str = ""
    first_line: int = 0  # of `code`

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def numbered(self) -> list[tuple[int, str]]:
        return list(enumerate(self.code.split("\n"), self.first_line or self.line)) if self.code else []


def place_of(findings: Findings, index: Index, answer: Answer, explained: Explanation | None) -> Place | None:
    found = next((each for each in _candidates(index, answer, explained) if each.file and each.line), None)
    if found is None:
        return None
    for quote in findings.quotes:
        if (quote.case, quote.file, quote.line) == (answer.case, found.file, found.line):
            return found._replace(code=quote.text, first_line=quote.first_line)
    return found._replace(code=scrub_source(found.code))


def divergences_of(results: Results, answer: Answer) -> list[Divergence]:
    own = (e for e in results.divergences if (e.case, e.column) == (answer.case, _sides(results, answer)[1]))
    return [each for each in own if each.kind != "random"]


def _sides(results: Results, answer: Answer) -> tuple[str, str]:
    """Return the two columns whose figures are stored. A bisection keeps those of its ends."""
    ends = next(each for each in results.answers if each.case == answer.case) if results.job == "bisect" else answer
    return ends.base, ends.column


def _candidates(index: Index, answer: Answer, explained: Explanation | None) -> Iterator[Place]:
    """Yield the places that are known, the most exact first."""
    cell = index.cells.get((answer.case, answer.column))
    if answer.question == "result":
        closer = explained.divergence if explained else None
        for each in filter(None, [closer, *divergences_of(index.results, answer)[:1]]):
            yield Place(each.file or "", each.line or 0, _role(each))
    elif answer.question == "compile":
        yield from _of_compiling(index.results, answer)
    elif answer.question == TIME and explained and (line := blamed_line(explained)):
        yield Place(line.file, line.line, code=line.text)
    elif answer.question == "memory" and explained:
        whole = sum(each.column_bytes - each.base_bytes for each in explained.memory_kinds)
        for row in explained.memory_lines[:1]:
            if row.column_bytes - row.base_bytes >= _NOTABLE * whole:
                yield Place(row.file, row.line, code=row.text)
    if answer.question == "failure":
        files = (each for each in index.results.saved_files if each.status == "changed")
        unread = [each for each in files if (each.case, each.read_by) == (answer.case, answer.column)]
        if cell and cell.status == "ok":  # an unusable file is told before a name that is gone
            yield from (Place(each.file or "", each.line or 0) for each in unread)
    if cell and (answer.question == "failure" or (answer.question == "memory" and not _has_peaks(index, answer))):
        yield Place(cell.file or "", cell.line or 0, code=cell.code)


def _has_peaks(index: Index, answer: Answer) -> bool:
    return any((each.case, each.column) == (answer.case, answer.column) for each in index.results.memory)


def _role(found: Divergence) -> str:
    if found.phase in _ROLES:
        return _ROLES[found.phase]
    if found.operator or found.phase in ("output", "file"):
        return ""
    if found.module is None:
        return "where backward() is called"
    return f"where {f'`{found.module}`' if found.module else 'the model'} is called"


def _of_compiling(results: Results, answer: Answer) -> Iterator[Place]:
    """Yield the lines that recompile more often than in the base, and then those of new graph breaks."""
    sides = {each.column: each for each in results.compiles if each.case == answer.case}
    before, after = map(sides.get, _sides(results, answer))
    known = {(each.file, each.line): each.count for each in before.recompiles} if before else {}
    broken = {(each.file, each.line) for each in before.breaks} if before else set()
    for each in after.recompiles if after else ():
        if each.count > known.get((each.file, each.line), 0):
            yield Place(each.file or "", each.line or 0)
    for one in after.breaks if after else ():
        if (one.file, one.line) not in broken:
            yield Place(one.file or "", one.line or 0)

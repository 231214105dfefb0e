"""Reads the statements that a run's findings point to, so that its report can quote them without the user's files."""

import ast
import contextlib
import functools
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmatrix.analysis.index import Index
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Findings, Quote
from torchmatrix.privacy import scrub_source
from torchmatrix.report.content.changes import changes
from torchmatrix.targets.parsing import parse, read_source

_MOST_LINES, _LONGEST_LINE = 6, 240


def quotes(cases: Sequence[Case], findings: Findings) -> tuple[Quote, ...]:
    return tuple(_quotes({case.id: Path(case.folder) for case in cases}, findings))


def _quotes(folders: dict[str, Path], findings: Findings) -> Iterator[Quote]:
    read = functools.cache(_read)
    for change in changes(findings, Index(findings.results)):
        case, place = change.answer.case, change.place
        if place and case in folders and place.file.endswith(".py"):
            with contextlib.suppress(InputError):  # the file may be one that the program wrote, in its private view
                lines, spans = read(folders[case] / place.file)
                around = (span for span in spans if span[0] <= place.line <= span[1] < span[0] + _MOST_LINES)
                first, last = next(around, (place.line, place.line))
                clean = scrub_source(textwrap.dedent("\n".join(lines[first - 1 : last])))
                text = "\n".join(
                    each[:_LONGEST_LINE] + " ..." * (len(each) > _LONGEST_LINE) for each in clean.split("\n")
                )
                yield Quote(case=case, file=place.file, line=place.line, first_line=first, text=text)


def _read(path: Path) -> tuple[list[str], list[tuple[int, int]]]:
    """Return a file's lines, and the first and last line of each statement that holds no others."""
    source = read_source(path)
    simple = (
        each for each in ast.walk(parse(source, path)) if isinstance(each, ast.stmt) and not hasattr(each, "body")
    )
    return source.split("\n"), [(each.lineno, each.end_lineno or each.lineno) for each in simple]

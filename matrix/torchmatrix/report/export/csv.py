"""A row for each comparison, and for each cell that none of them covers, with the cell's answers. Times are seconds."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import asdict

from torchmatrix.analysis.index import Index
from torchmatrix.model.answers import QUESTIONS, Answer
from torchmatrix.model.findings import Audit, Findings
from torchmatrix.model.results import TOTAL
from torchmatrix.model.sweep import SweepFinding
from torchmatrix.report.content.job_tables import region_name
from torchmatrix.report.content.text import printable

Row = dict[str, object]

_COPIED = ("case", "part", "base", "column", "against", "verdict", "ratio", "low", "high", "rounds", "output")
_REMARKS = ("accepted", "note")
FIELDS = (*_COPIED, "base_s", "column_s", "status", "message", *_REMARKS, *QUESTIONS, "summary")
_REGION_FIELDS = ("start_line", "end_line", "as_written_s", "synchronized_s", "misleading")
# A spreadsheet runs a cell that begins with one of these.
_FORMULA = ("=", "+", "-", "@")


def render_run(findings: Findings) -> str:
    if findings.audit:
        return _written(("timer", *_REGION_FIELDS), _regions(findings.audit))
    if findings.sweep:
        return _written(SweepFinding.__struct_fields__, map(asdict, findings.sweep.findings))
    return _written(FIELDS, _rows(findings))


def render_history(runs: Sequence[Findings]) -> str:
    rows = ({"created": run.results.created, "run": run.name, **row} for run in runs for row in _rows(run))
    return _written(("created", "run", *FIELDS), rows)


def _rows(findings: Findings) -> Iterator[Row]:
    answers: dict[tuple[object, object], list[Answer]] = defaultdict(list)
    for each in findings.results.answers:
        answers[each.case, each.column].append(each)
    for row in _measured(findings):
        own = answers[row.get("case"), row["column"]] if row.get("against") != "previous" else []
        said = " ".join(f"{each.question}: {each.summary}" for each in own if each.is_asked and each.status != "same")
        yield row | {each.question: each.status for each in own} | {"summary": said}


def _measured(findings: Findings) -> Iterator[Row]:
    results, index = findings.results, Index(findings.results)
    covered = set()
    for each in results.comparisons:
        covered |= {(each.case, each.base), (each.case, each.column)}
        base_s, column_s = index.both_seconds(each)
        copied = {name: getattr(each, name) for name in (*_COPIED, *_REMARKS)}
        yield {**copied, "base_s": base_s, "column_s": column_s, "status": "ok"}
    for cell in results.cells:
        if cell.status != "ok" or (cell.case, cell.column) not in covered:
            place = {"case": cell.case, "part": TOTAL, "column": cell.column}
            yield {**place, "column_s": cell.seconds, "status": cell.status, "message": cell.message}
    for column in results.columns:
        if column.status == "failed":
            yield {"column": column.id, "status": column.status, "message": column.message}


def _regions(audit: Audit) -> Iterator[Row]:
    for region in audit.regions:
        yield {"timer": region_name(region), **{name: getattr(region, name) for name in _REGION_FIELDS}}


def _written(fields: Sequence[str], rows: Iterable[Row]) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, fields, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return out.getvalue()


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text

"""A suite for each run, and a test for each case in each column, for CI systems that chart tests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from torchmatrix.analysis.gate import unsettled
from torchmatrix.analysis.index import BROKEN, Index, lead
from torchmatrix.model.findings import Audit, Bisection, Findings
from torchmatrix.model.results import Cell, Comparison
from torchmatrix.model.sweep import Sweep
from torchmatrix.report.content import sweep, units
from torchmatrix.report.content.comparisons import sentence, unsettled_sentence
from torchmatrix.report.content.job_tables import region_name
from torchmatrix.report.content.text import one_line, printable

Outcome = Literal["failure", "error", "skipped", "passed"]
_BISECTED: dict[str, Outcome] = {"no-change": "passed", "inconclusive": "skipped"}


@dataclass(frozen=True)
class _Test:
    group: str
    name: str
    outcome: Outcome
    message: str = ""
    detail: str = ""
    seconds: float | None = None


def render_run(findings: Findings) -> str:
    return render_history([findings])


def render_history(runs: Sequence[Findings]) -> str:
    suites = [(run, list(_tests(run))) for run in runs]
    root = ElementTree.Element(
        "testsuites", _counts([test for _, tests in suites for test in tests]), name="torchmatrix"
    )
    for run, tests in suites:
        suite = ElementTree.SubElement(root, "testsuite", _counts(tests), name=one_line(run.name))
        if run.results.created:
            suite.set("timestamp", one_line(run.results.created))
        suite.extend([_element(test) for test in tests])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _counts(tests: Sequence[_Test]) -> dict[str, str]:
    seen = Counter(test.outcome for test in tests)
    counts = {"tests": len(tests), "failures": seen["failure"], "errors": seen["error"], "skipped": seen["skipped"]}
    return {name: str(number) for name, number in counts.items()}


def _element(test: _Test) -> ElementTree.Element:
    names = {"classname": printable(test.group), "name": printable(test.name)}
    element = ElementTree.Element("testcase", names, time=f"{test.seconds or 0:.9f}")
    if test.outcome != "passed":
        ElementTree.SubElement(element, test.outcome, message=printable(test.message)).text = printable(test.detail)
    elif test.detail:
        ElementTree.SubElement(element, "system-out").text = printable(test.detail)
    return element


def _tests(findings: Findings) -> Iterator[_Test]:
    index = Index(findings.results)
    for column in findings.results.columns:
        if column.status == "failed":
            yield _Test(column.id, "environment", "error", column.message, f"Log: {column.log}" if column.log else "")
    if findings.bisection:
        yield from _bisected(findings.bisection)
    elif findings.sweep:
        yield from _swept(findings.sweep)
    elif findings.audit:
        yield from _audited(findings.audit)
    else:
        # The baseline is not judged, so it is a test only where it went wrong or stands alone.
        unjudged = index.columns[:1] if len(index.columns) > 1 else []
        cells = findings.results.cells
        doubts = {(each.case, each.column): each for each in reversed(unsettled(findings.results, ["slower"]))}
        yield from (
            _cell(index, cell, doubts.get((cell.case, cell.column)))
            for cell in cells
            if cell.column not in unjudged or cell.status in BROKEN
        )
    if not findings.results.complete:
        yield _Test("torchmatrix", "run", "error", "The run is incomplete.")


def _cell(index: Index, cell: Cell, doubt: Comparison | None) -> _Test:
    if cell.status in BROKEN:
        detail = "\n".join(filter(None, [cell.traceback, cell.log and f"Log: {cell.log}"]))
        return _Test(cell.column, cell.case, "error", cell.message or cell.status, detail)
    if doubt and _judged(index, cell)[0] != "failure":
        return _Test(cell.column, cell.case, "error", unsettled_sentence(doubt))
    if cell.status == "skipped":
        return _Test(cell.column, cell.case, "skipped", cell.message)
    detail = "\n".join(
        sentence(each) + (f" Accepted: {each.accepted}" if each.accepted else "")
        for each in index.pair(cell.case, cell.column)
    )
    return _Test(cell.column, cell.case, *_judged(index, cell), detail, cell.seconds)


def _judged(index: Index, cell: Cell) -> tuple[Outcome, str]:
    pair = index.pair(cell.case, cell.column)
    if not pair and len(index.columns) > 1:
        return "skipped", "It was not compared: the baseline has no time for it."
    leading = lead(each for each in pair if not each.accepted)
    if leading and leading.verdict == "slower":
        return "failure", sentence(leading)
    if leading and leading.output == "different":
        return "failure", f"The result differs from that of {leading.base}. {leading.output_note}".strip()
    if leading and leading.verdict == "inconclusive":
        return "skipped", sentence(leading)
    return "passed", ""


def _bisected(bisection: Bisection) -> Iterator[_Test]:
    for case in bisection.cases:
        yield _Test("bisect", case.case, _BISECTED.get(case.outcome, "failure"), case.answer, case.answer)
    if not bisection.cases:
        steps = "\n".join(f"{step.good} to {step.bad}: {units.ratio_with_interval(step)}" for step in bisection.steps)
        yield _Test("bisect", bisection.sought, _BISECTED.get(bisection.outcome, "failure"), bisection.outcome, steps)


def _swept(found: Sweep) -> Iterator[_Test]:
    for each in found.findings:
        said = sweep.sentence(each)
        yield _Test(each.bad, f"{each.case}: {each.kind}", "passed" if each.accepted else "failure", said, said)
    gaps = " ".join(sweep.gaps(found))
    yield _Test("sweep", "screening", "error" if gaps else "passed", gaps, f"{found.screened} cases were screened.")


def _audited(audit: Audit) -> Iterator[_Test]:
    group = audit.script or "audit"
    for region in audit.regions:
        times = f"{units.seconds(region.as_written_s)} as written, {units.seconds(region.synchronized_s)} synchronized."
        outcome: Outcome = "failure" if region.misleading else "passed"
        yield _Test(group, region_name(region), outcome, times, times, region.synchronized_s)
    for finding in audit.findings:
        yield _Test(group, f"line {finding.line}: {finding.kind}", "failure", finding.message, finding.fix)

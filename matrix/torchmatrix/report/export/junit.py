"""A suite for each run, and a test for each case in each column, for CI systems that chart tests."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from torchmatrix.analysis.index import BROKEN, Index
from torchmatrix.model import units
from torchmatrix.model.answers import TIME, Answer
from torchmatrix.model.findings import Audit, Bisection, Findings
from torchmatrix.model.results import Cell
from torchmatrix.model.sweep import Sweep
from torchmatrix.portable.names import TEST
from torchmatrix.report.content import sweep
from torchmatrix.report.content.answers import line_of
from torchmatrix.report.content.comparisons import sentence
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
    names = {
        "classname": printable(test.group).replace(".", "_"),
        "name": printable(test.name),
    }  # Jenkins splits at dots
    element = ElementTree.Element("testcase", names, time=f"{test.seconds or 0:.9f}")
    body = printable("\n".join(dict.fromkeys(filter(None, [test.message, test.detail]))))  # GitLab shows only this
    if test.outcome != "passed":
        ElementTree.SubElement(element, test.outcome, message=printable(test.message)).text = body
    elif body:
        ElementTree.SubElement(element, "system-out").text = body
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
        yield from _answered(index)
    if not findings.results.complete:
        yield _Test("torchmatrix", "run", "error", "The run is incomplete.")


def _answered(index: Index) -> Iterator[_Test]:
    """Yield a test for each cell's time, and one for each of its counted answers."""
    times = {(each.case, each.column): each for each in index.results.answers if each.question == TIME}
    runs = {(e.case, e.column): e for e in index.results.answers if e.question == "failure"}
    runs = {key: each for key, each in runs.items() if index.cases[each.case].kind == TEST}
    answered, by_chance = {case for case, _ in runs}, _by_chance(index)
    for cell in index.results.cells:
        if cell.case in answered:
            if answer := runs.get((cell.case, cell.column)):
                yield _of_test(cell, answer, (cell.case, cell.column) in by_chance)
        elif cell.status in BROKEN:
            yield _Test(cell.column, cell.case, "error", cell.message or cell.status, _traceback(cell))
        elif cell.status == "skipped" and cell.column != index.columns[0] and not index.pair(cell.case, cell.column):
            yield _Test(cell.column, cell.case, "skipped", cell.message)
        elif (answer := times.get((cell.case, cell.column))) and answer.is_asked:
            detail = "\n".join(sentence(each) for each in index.pair(cell.case, cell.column))
            yield _Test(cell.column, cell.case, _outcome(answer), line_of(answer).text, detail, cell.seconds)
        elif len(index.columns) == 1:
            yield _Test(cell.column, cell.case, "passed", seconds=cell.seconds)
    for answer in (each for each in index.results.answers if each.question != TIME and each.is_asked):
        if answer.question != "failure" or answer.case not in answered:
            yield _Test(answer.column, f"{answer.case}: {answer.question}", _outcome(answer), line_of(answer).text)


def _of_test(cell: Cell, answer: Answer, is_by_chance: bool) -> _Test:
    """Return an ordinary test under its own name, as pytest would give it in this column."""
    outcome: Outcome = "skipped" if is_by_chance or cell.status == "skipped" else "passed"
    if cell.status in BROKEN and not (is_by_chance or answer.accepted):
        outcome = "failure" if answer.is_worse else "error"
    return _Test(cell.column, cell.case, outcome, answer.summary, _traceback(cell))


def _by_chance(index: Index) -> set[tuple[str, str]]:
    return {(case, each.column) for each in index.results.groups if each.kind == "chance" for case in each.cases}


def _traceback(cell: Cell) -> str:
    return "\n".join(filter(None, [cell.traceback, cell.log and f"Log: {cell.log}"]))


def _outcome(answer: Answer) -> Outcome:
    if answer.accepted:
        return "passed"
    if answer.is_worse:
        return "failure"
    return "error" if "slower" in answer.blocks else "skipped" if answer.status == "unchecked" else "passed"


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

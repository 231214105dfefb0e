"""issue.md: an explanation, ready to paste into PyTorch's tracker."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from msgspec.structs import replace as replace_fields

from torchmatrix.analysis.index import CHANGED, Index
from torchmatrix.errors import InputError
from torchmatrix.model import units
from torchmatrix.model.answers import TIME
from torchmatrix.model.findings import Explanation, Findings
from torchmatrix.privacy import scrubbed
from torchmatrix.report.content import environments, job_tables
from torchmatrix.report.content.changes import Change, changes
from torchmatrix.report.content.table import Block, Table
from torchmatrix.report.export import markup

_ROWS = 3
_NO_REPRODUCER = "No single call of torch shows this by itself, so there is no short reproducer."


def issue_markdown(findings: Findings) -> str:
    findings = scrubbed(findings)
    explanation = findings.explanation
    if explanation is None:
        raise InputError(f"The run {findings.name} has no explanation to file. Make one with `torchmatrix explain`.")
    own = [each for each in _explained(findings) if each.answer.case == explanation.case]
    counted = [each for each in own if each.answer.question != TIME]
    parts = [part for each in counted for part in _of_counted(each, explanation, each is counted[0])]
    details: tuple[Block, ...] = tuple(_environment(findings, explanation))
    if explanation.verdict in CHANGED or not counted:
        timed, operators = _of_time(findings, explanation, next(iter(own[len(counted) :]), None))
        parts += [f"{'##' if counted else '#'} {markup.escaped(_title(explanation))}", *timed]
        details = (*operators, job_tables.workarounds(explanation), *details)
    return markup.document(
        [
            *parts,
            "<details><summary>Environment and details</summary>",
            *map(markup.block, details),
            "\n".join(_link(label, address) for label, address in explanation.links.items()),
            "</details>",
        ]
    )


def has_finding(findings: Findings) -> bool:
    explanation = findings.explanation
    return explanation is not None and (
        explanation.verdict in CHANGED or any(each.answer.case == explanation.case for each in _explained(findings))
    )


def _explained(findings: Findings) -> list[Change]:
    return [each for each in changes(findings, Index(findings.results)) if each.explained]


def _rows(change: Change) -> str:
    """Return what the terminal says, without the commands, which only the user can run."""
    return markup.rows(
        replace(row, text=row.alone or row.text, command="") for row in change.rows if row.label != "next"
    )


def _of_counted(change: Change, explanation: Explanation, is_first: bool) -> Iterator[str]:
    yield f"{'#' if is_first else '##'} {markup.escaped(change.title.removesuffix('.'))}"
    yield _rows(change)
    scripts = {explanation.reproducer_for: explanation.reproducer, **explanation.reproducers}
    if script := scripts.get(change.answer.question):
        yield markup.fenced(script, "python")
    yield f"Found with {markup.escaped(f'torchmatrix {change.findings.results.version}')}."


def _of_time(findings: Findings, explanation: Explanation, change: Change | None) -> tuple[list[str], list[Table]]:
    """Return the paragraphs, and the tables that are folded away."""
    operators = []
    if explanation.reduced:
        finding = markup.fenced(explanation.reproducers.get(TIME, explanation.reproducer), "python")
    else:
        untried = f"Not tried: {units.listed(explanation.untried)}." if explanation.untried else ""
        # Without the Python functions, which hold the user's own names.
        tables = job_tables.profile_tables(replace_fields(explanation, python=()))
        operators = [replace(table, rows=table.rows[:_ROWS]) for table in tables]
        finding = markup.escaped(untried) or _NO_REPRODUCER
    view = _rows(change) if change else ""
    releases = [] if change else _releases(findings, explanation)
    return [view, markup.table(_measurement(explanation)), finding, *releases, _method(findings)], operators


def _title(explanation: Explanation) -> str:
    case, ratio = explanation.case or "A case", explanation.ratio
    if explanation.verdict not in CHANGED or not ratio:
        return f"{case} in {explanation.column} against {explanation.base}: {explanation.verdict}"
    if explanation.reduced:
        case, ratio = explanation.reduced.operator, explanation.reduced.ratio
    factor = max(ratio, 1 / ratio)
    amount = units.factor(factor) if factor >= 1.5 else f"{factor - 1:.0%}"
    return f"{case} is {amount} {explanation.verdict} in {explanation.column} than in {explanation.base}"


def _measurement(each: Explanation) -> Table:
    times = job_tables.times_of(each)
    rows = [("the workload" if each.reduced else each.case, units.ratio(each), units.interval(each), times)]
    if each.reduced:
        share = f"{units.percent(min(1.0, each.reduced.share))} of the workload's gap"
        rows.insert(0, ("the script below", units.ratio(each.reduced), units.interval(each.reduced), share))
    return Table("", ("", "ratio", "interval", ""), rows, (1, 2))


def _method(findings: Findings) -> str:
    tool = markup.escaped(f"torchmatrix {findings.results.version}")
    return f"Measured with {tool}: the two sides take turns, in new processes for each round."


def _releases(findings: Findings, explanation: Explanation) -> Iterator[str]:
    if bisection := findings.bisection:
        for step in bisection.steps:
            if (step.case, step.bad) == (explanation.case, explanation.column):
                fixed = f" It is gone in {step.fixed_in}." if step.fixed_in else ""
                still = f" It is still in {units.listed(step.still_in)}." if step.still_in else ""
                yield markup.escaped(f"A bisection found it between {step.good} and {step.bad}.{fixed}{still}")


def _environment(findings: Findings, explanation: Explanation) -> Iterator[Table]:
    columns = {column.id: column for column in findings.results.columns}
    sides = {
        name: environments.settings(columns[name]) for name in (explanation.base, explanation.column) if name in columns
    }
    table = environments.side_by_side("Environment", sides, differing=False)
    yield table
    listed = {row[0] for row in table.rows}
    further = job_tables.differences_table(explanation)
    yield Table(further.title, further.headers, [row for row in further.rows if row[0] not in listed])


def _link(label: str, address: str) -> str:
    if not address.startswith("https://"):
        return markup.bullets([f"{label}: {address}"])
    text = markup.escaped(label).replace("]", r"\]")
    return f"- [{text}]({quote(address, safe=':/?#&=%+')})"

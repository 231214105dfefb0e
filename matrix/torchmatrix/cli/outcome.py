"""Prints what a job found, and ends with its exit status."""

import sys
from collections.abc import Collection
from typing import NoReturn

from rich.console import Console

from torchmatrix.analysis.index import Index
from torchmatrix.jobs.launch import Done
from torchmatrix.model.findings import Findings
from torchmatrix.report import terminal
from torchmatrix.report.content import fix
from torchmatrix.report.content.answers import sign_offs
from torchmatrix.report.content.next_steps import next_steps
from torchmatrix.report.content.text import one_line, printable
from torchmatrix.report.gate import gate, write_step_summary
from torchmatrix.store.folder import ISSUE, REPORT

TRIPPED = 1
FAILED = 3
_NO_NEWS = ("fails", "fails in both", "chance", "passes")


def conclude(done: Done, fail_on: Collection[str], verbose: bool = False) -> NoReturn:
    console = Console(highlight=False, markup=False, emoji=False)
    terminal.show(done.findings, console, verbose)
    write_step_summary(done.findings)
    (offences, doubts), failure = gate(done.findings, fail_on), _failure(done.findings)
    lines = [*(f"--fail-on: {text}" for text in (*offences, *doubts)), *([failure] if failure else [])]
    lines += [f"For PyTorch's tracker: {done.folder.path / ISSUE}"] if done.folder.has(ISSUE) else []
    steps = next_steps(done.findings, Index(done.findings.results), str(done.folder.path))
    lines += [one_line(f"{step.what}: {step.command}") for step in steps[:-1][:2]]
    for line in [*lines, f"Report: {(done.folder.path / REPORT).absolute()}"]:
        console.print(line, soft_wrap=True)
    sys.exit(FAILED if failure is not None or doubts else TRIPPED if offences else 0)


def conclude_fix(done: Done) -> NoReturn:
    console, found = Console(highlight=False, markup=False, emoji=False, soft_wrap=True), done.findings.fix
    assert found
    styles = {"added": "green", "removed": "red", "place": "bold"}
    for kind, line in fix.diff_lines(found):
        console.print(printable(line), style=styles.get(kind))
    for title, rows in fix.lists(found):
        console.print(f"\n{title}", style="bold")
        for where, said in rows:
            console.print(f"  {one_line(f'{where}: {said}')}")
    for each in sign_offs(done.findings.results):
        console.print(f"\n{one_line(each.heading)}{', with the patch' * bool(found.edits)}", style="bold")
        for answer in each.lines:
            console.print(f"  {printable(str(answer))}")
    console.print(f"\n{fix.verdict(found, done.findings.results)}", style="bold")
    lines = [*fix.details(found), *["The edits were made in your files."] * found.applied]
    lines += [f"To apply it: {command}"] if (command := fix.applying(found, str(done.folder.path))) else []
    for line in [*lines, f"Report: {(done.folder.path / REPORT).absolute()}"]:
        console.print(one_line(line))
    failed = [column for column in done.findings.results.columns if column.status == "failed"]
    for column in failed:
        console.print(one_line(f"Error: {column.id}: {column.message}"))
    sys.exit(FAILED if failed else 0 if found.verified else TRIPPED)


def _failure(findings: Findings) -> str | None:
    """Return None if nothing failed, and otherwise whatever the tables above have not said already."""
    results, bisection = findings.results, findings.bisection
    # A suite often has tests that fail in the baseline too, or by chance. Those are left to the gate.
    known = {case for each in results.groups if each.kind in _NO_NEWS for case in each.cases}
    known -= {
        each.case for each in results.answers if each.question == "failure" and each.is_worse and not each.accepted
    }
    broken = any(cell.status in ("failed", "timeout") and cell.case not in known for cell in results.cells)
    if bisection and bisection.cases and all(case.outcome in ("found", "gradual") for case in bisection.cases):
        return None  # it stepped around whatever failed
    if not results.complete:
        return "The run is incomplete; --resume goes on with it."
    if broken or any(column.status == "failed" for column in results.columns):
        return ""
    if findings.sweep and not findings.sweep.screened:
        return "No case ran in two neighbouring columns."
    if findings.audit or not results.cases or any(comparison.rounds for comparison in results.comparisons):
        return None
    if results.job == "audit":
        return "The audit did not finish."
    if any(each.status != "unchecked" for each in results.answers):
        return None
    if len(results.columns) == 1:
        return "Nothing was compared: give --torch two columns, or add --vary."
    return "No question could be answered." if results.answers else "Nothing was compared: no case ran in two columns."

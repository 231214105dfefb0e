"""Words what to do after a run, each step with its command."""

from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.analysis.index import Index
from torchmatrix.model.findings import Findings
from torchmatrix.report.content import commands


class NextStep(NamedTuple):
    what: str
    command: str


def next_steps(findings: Findings, index: Index, folder: str) -> list[NextStep]:
    """Return those that no finding's own view gives, the most useful first. There is always one."""
    share = NextStep("Share the result", commands.export(folder))
    return [*(step for step in _steps(findings, index, folder) if step.command), share]


def _steps(findings: Findings, index: Index, folder: str) -> Iterator[NextStep]:
    results, ranked = findings.results, index.ranked_cases()
    if results.job == "fix":  # which cannot be resumed, and has looked for the causes itself
        return
    is_open = any(each and each.verdict == "inconclusive" and each.more_s for each in index.leads.values())
    if not results.complete:
        yield NextStep("Finish the run", commands.resume(results.job, folder))
    if sweep := findings.sweep:
        if results.complete and sweep.unreached:
            yield NextStep("Finish the sweep", commands.resume(results.job, folder, "--budget", "1h"))
        for worst in sweep.findings[:1]:
            yield NextStep(f"Measure {worst.case} by itself", commands.reproduce(worst, sweep, results))
        for worst in (each for each in sweep.findings[:1] if each.kind == "slower"):
            yield NextStep("Find its exact release and cause", commands.reproduce(worst, sweep, results, "bisect"))
    elif findings.audit:
        yield from (NextStep("Compare it between releases", commands.compare(index, case)) for case in ranked[:1])
    elif results.complete and is_open and not findings.bisection:
        yield NextStep("Give the undecided more time", commands.resume(results.job, folder, "--budget", "10m"))

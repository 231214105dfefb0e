"""Words what to do after a run, each step with its command."""

from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.analysis.index import Index
from torchmatrix.model.findings import Findings
from torchmatrix.report.content import commands
from torchmatrix.report.content.answers import worst as worst_answers


class NextStep(NamedTuple):
    what: str
    command: str


def next_steps(findings: Findings, index: Index, folder: str) -> list[NextStep]:
    """Return them, the most useful first. There is always one."""
    share = NextStep("Share the result", commands.export(folder))
    return [*(step for step in _steps(findings, index, folder) if step.command), share]


def _steps(findings: Findings, index: Index, folder: str) -> Iterator[NextStep]:
    results, ranked = findings.results, index.ranked_cases()
    if results.job == "fix":  # which cannot be resumed, and has looked for the causes itself
        return
    if not results.complete:
        yield NextStep("Finish the run", commands.resume(results.job, folder))
    if findings.bisection:
        for step in findings.bisection.steps[:1]:
            what = f"Move on to {step.fixed_in}" if step.fixed_in else f"Stay on {step.good} for now"
            yield NextStep(what, commands.install(step.fixed_in or step.good))
    elif sweep := findings.sweep:
        if results.complete and sweep.unreached:
            yield NextStep("Finish the sweep", commands.resume(results.job, folder, "--budget", "1h"))
        for worst in sweep.findings[:1]:
            yield NextStep(f"Measure {worst.case} by itself", commands.reproduce(worst, sweep, results))
        for worst in (each for each in sweep.findings[:1] if each.kind == "slower"):
            yield NextStep("Find its exact release and cause", commands.reproduce(worst, sweep, results, "bisect"))
    elif findings.audit:
        yield from (NextStep("Compare it between releases", commands.compare(index, case)) for case in ranked[:1])
    else:
        for answer in worst_answers(results)[:1]:
            yield NextStep(
                f"Find the cause in {answer.case}", "" if findings.explanation else commands.explain(index, answer)
            )
            yield NextStep("Find the release", commands.bisect_for(index, answer, "--for", answer.question))
        for slower in (each for case in ranked[:1] if (each := index.leads[case]) and each.verdict == "slower"):
            yield NextStep(f"Find the release that slowed {slower.case}", commands.bisect_for(index, slower))
            is_told = findings.explanation or any(each.case == slower.case for each in worst_answers(results)[:1])
            yield NextStep(f"Find the cause in {slower.case}", "" if is_told else commands.explain(index, slower))
        if results.complete and any(
            each and each.verdict == "inconclusive" and each.more_s for each in index.leads.values()
        ):
            yield NextStep("Give the undecided more time", commands.resume(results.job, folder, "--budget", "10m"))

"""Finds the edits that undo a changed result, compilation, memory or time, with each question's own search."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from torchmatrix.jobs.explain.experiments import Experimenter, applicable
from torchmatrix.jobs.explain.profiling import Profiler
from torchmatrix.jobs.fix.copy import PrivateCopy
from torchmatrix.jobs.fix.proposals import remedies
from torchmatrix.jobs.fix.proposals.site import Releases, Site
from torchmatrix.jobs.fix.source.edits import Edit
from torchmatrix.jobs.fix.source.reading import Uneditable
from torchmatrix.jobs.fix.trials import trials_of
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.model.answers import TIME
from torchmatrix.model.findings import Experiment
from torchmatrix.questions.base import Finding, Lab, Pair, Question
from torchmatrix.questions.late import explaining as late
from torchmatrix.questions.late.findings import is_late

_RESTORES = {
    "result": "computes what {old} did",
    "compile": "compiles as {old} did",
    "memory": "needs about as much memory as {old} did",
    TIME: "is faster",
}
_WORTH_A_SEARCH = 1.1  # no setting can be shown to undo a smaller slowdown in a few rounds


def explained(lab: Lab, question: Question[Any], pair: Pair, found: Finding[Any]) -> dict[str, Any]:
    lab.tell(f"  Looking for a remedy: {question.title}.")
    if is_late(found):
        return late.explain(lab, question, pair, found)
    return question.explain(lab, pair, pair.log.observed[question.name, *pair.key])


def timed(plan: Plan, run: OpenRun, pair: Pair) -> list[Experiment]:
    """Try the settings that a program can make by itself against a slowdown."""
    gap = pair.judged().interval
    if gap is None or gap.centre < math.log(_WORTH_A_SEARCH):
        return []
    plan.progress.tell("  Looking for a remedy: time.")
    experimenter = Experimenter(plan, run, pair, gap.centre)
    found = experimenter.of_compiler() if any(pair.check(side).has_compiled for side in pair.sides) else []
    if any(each.workaround and each.statements for each in found):
        return found
    seen = Profiler(run, pair, pair.base_s() * math.exp(gap.centre)).profiled(["operators"])
    infos, is_steady = [pair.log.columns[side] for side in pair.sides], mode_of(pair.case, pair.log.timings).is_steady
    suspects = applicable(infos, " ".join(seen.operators), is_steady, run.device.kind)
    return experimenter.search((each for each in suspects if each.statements), on_both=False)


def edits_for(lab: Lab, pair: Pair, copy: PrivateCopy, question: str, experiments: Sequence[Experiment]) -> list[Edit]:
    """Return the edits that put the first of these remedies in place that has helped and can be written."""
    releases = Releases(lab, *pair.sides)
    for each in (each for each in experiments if each.workaround):
        why = f"torch {pair.column} {_RESTORES[question].format(old=pair.base)} {each.name}."
        found: list[Edit] = []
        with contextlib.suppress(Uneditable):
            if each.default:
                function, argument, value = each.default
                sites = (
                    Site(releases, copy.source(pair.case, file), line, ())
                    for file, line in _callers(lab, pair, copy, function)
                )
                found += remedies.default(sites, function, argument, repr(value), why)
            elif each.statements:
                found += remedies.setting(releases, copy.source(pair.case, pair.case.file), each.statements, why)
        if found:
            return [edit._replace(question=question) for edit in found]
    return []


def _callers(lab: Lab, pair: Pair, copy: PrivateCopy, function: str) -> Iterator[tuple[str, int]]:
    with trials_of(lab, pair, copy) as trials:
        watched = trials.lab.watch(pair.case, pair.column, {"watch": {"callers": function}}, trials.steps)
    yield from watched.reply.get("watched", {}).get("callers", ())

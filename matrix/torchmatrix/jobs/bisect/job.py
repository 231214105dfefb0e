"""`torchmatrix bisect`: which releases made the change."""

import math
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from torchmatrix.analysis.ordering import natural_key
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.bisect.later import FixFinder
from torchmatrix.jobs.bisect.probing import Prober
from torchmatrix.jobs.bisect.shortcut import Shortcut
from torchmatrix.jobs.bisect.times import TimeChange, lacks_first_rounds
from torchmatrix.jobs.bisect.wording import behind_another, sentences
from torchmatrix.jobs.explain.job import Explainer
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, make_plan, require_target
from torchmatrix.measure.progress import Progress
from torchmatrix.model.answers import COUNTED
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Bisection, CaseBisection, Outcome, Sought, Step
from torchmatrix.model.results import P50, P99, STEP, TOTAL
from torchmatrix.privacy import scrubbed
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import place
from torchmatrix.questions.late.observed import late_of
from torchmatrix.questions.late.running import plain
from torchmatrix.stats.search import Answer, search
from torchmatrix.store.folder import BISECTION, MANIFEST
from torchmatrix.targets.selection import Targets

_MOST_DEFINITE_FIRST: tuple[Outcome, ...] = ("found", "range", "gradual", "inconclusive", "no-change")


def plan_candidates(settings: Settings, progress: Progress, is_told: bool = True) -> Plan:
    """Unless it `is_told` what to seek, a search of ordinary tests is for their failure."""
    good, bad = settings.good, settings.bad
    if good is None or bad is None:
        raise InputError("bisect needs --good and --bad, such as --good 1.13.0 --bad 2.4.0")
    require_target("bisect", settings)
    targets = Targets(settings)
    targets.prefers_benchmarks = settings.sought not in ("failure", "result")
    targets.times_tests = targets.prefers_benchmarks and (is_told or settings.sought != Settings().sought)
    return make_plan(
        "bisect",
        settings,
        progress,
        lambda environments: environments.candidates(good, bad, settings.among, settings.vary, settings.threads),
        targets,
    )


def bisect(plan: Plan) -> Done:
    return carry_out(plan, partial(_search_all, plan))


def _search_all(plan: Plan, run: OpenRun, cases: list[Case]) -> None:
    if plan.targets.prefers_benchmarks and any(case.is_test for case in cases):
        plan = plan._replace(settings=replace(plan.settings, sought="failure"))
        manifest = run.folder.manifest()
        run.folder.write(MANIFEST, replace(manifest, settings=replace(manifest.settings, sought="failure")))
    settings, counted = plan.settings, [plan.settings.sought] if plan.settings.sought in COUNTED else []
    if not counted:  # in the ends' first rounds, all cases share their parents
        run.measurer.time([Prober(plan, run, case).ends for case in cases], lacks_first_rounds)
    found, culprits = [], []
    for case in cases:
        prober = Prober(plan, run, case, settings.part)
        bisection, answer = _search(plan, run, prober, len(cases))
        if not (counted or answer.steps) and settings.part == TOTAL and prober.ends.main_part == P50:
            prober = Prober(plan, run, case, P99)  # a server may have changed only in its slow requests
            bisection, answer = _search(plan, run, prober, len(cases))
        found.append(bisection)
        # A step that was found by a timeout cannot be profiled. A counted question's first step is its cause.
        if steps := [step for step in answer.steps if math.isfinite(step.interval.high)]:
            culprit = steps[0] if counted else max(steps, key=lambda step: step.interval.centre)
            culprits += prober.pairs("confirm", culprit.span)
    run.folder.write(BISECTION, scrubbed(_joined(found, plan.columns, settings.sought)))
    if settings.explain:
        Explainer(plan, run).explain(culprits, counted)


def _search(plan: Plan, run: OpenRun, prober: Prober, cases: int) -> tuple[CaseBisection, Answer]:
    shortcut, searched_on = Shortcut(plan, run, prober.ends), ""
    is_program = plan.settings.sought == "slowdown" and prober.change.part == STEP == prober.ends.main_part
    answer = search(len(prober.ids), prober, prober.change.threshold, cases, shortcut.guess if is_program else None)
    found = prober.bisection(answer)
    if shortcut.prober and len(answer.levels) == 2 and found.steps:
        searched_on, on_call = shortcut.operator, shortcut.prober.bisection(shortcut.answer).probes[1:-1]
        inner = [replace(probe, message=probe.message or f"{searched_on} alone") for probe in on_call]
        found = replace(found, probes=(found.probes[0], *inner, found.probes[-1]))
    found = replace(found, steps=tuple(_followed_up(plan, run, prober, shortcut, step) for step in found.steps))
    said = list(sentences(prober, answer, found, searched_on))
    for step, failure in _hidden(plan, run, prober, found):
        said.append(behind_another(step, failure))
        if all((each.good, each.bad) != (step.good, step.bad) for each in found.steps):
            found = replace(found, steps=tuple(sorted((*found.steps, step), key=lambda e: prober.ids.index(e.bad))))
    return replace(found, answer=" ".join(said), headline=said[0]), answer


def _hidden(plan: Plan, run: OpenRun, prober: Prober, found: CaseBisection) -> list[tuple[Step, str]]:
    """Return the step of each error that the search has not met, with its place and message."""
    ends, question = prober.ends, ALL["failure"]
    can_edit = plan.targets.files and not plan.targets.are_built_in and ends.is_program and plan.settings.experiments
    if plan.settings.sought != question.name or not (can_edit and found.steps and find(question, ends).is_worse):
        return []
    from torchmatrix.jobs.bisect.blockers import hidden  # which loads LibCST

    pairs = [ends._replace(base=step.good, column=step.bad) for step in found.steps]
    late = [each.short.failure for pair in pairs if (each := late_of(pair)) and each.short]
    known = [(each.file, each.line) for each in (*(pair.failure(pair.column) for pair in pairs), *late) if each]
    return [(step, f"{place(*each.place)}: {plain(each.error)}") for step, each in hidden(plan, run, ends, known)]


def _followed_up(plan: Plan, run: OpenRun, prober: Prober, shortcut: Shortcut, step: Step) -> Step:
    """Add the releases that --among left out of a step, and the later one that fixes a slowdown."""
    settings, change, by_id = plan.settings, prober.change, {column.id: column for column in plan.columns}
    line = plan.environments.releases_from(by_id[step.good], settings.vary, settings.threads)
    after = next((at + 1 for at, column in enumerate(line) if column.spec == by_id[step.bad].spec), 0)
    step = replace(step, left_out=tuple(column.id for column in line[1 : max(1, after - 1)] if column.id not in by_id))
    if not (isinstance(change, TimeChange) and settings.sought == "slowdown" and after and step.ratio and step.high):
        return step
    later = [run.measurer.add(each) for each in line[after:] if settings.find_fix or plan.environments.is_ready(each)]
    finder = FixFinder(run.measurer, step.good, change.threshold)
    if shortcut.prober and shortcut.answer.steps:  # the program then only confirms what its call shows
        size = max(each.interval.centre for each in shortcut.answer.steps)
        likely = finder.first_fixed(shortcut.prober.ends, TOTAL, size, later)
        later = [likely] if likely else []
    fixed = finder.first_fixed(prober.ends, change.part_name(), math.log(step.ratio), later)
    return replace(step, fixed_in=fixed, still_in=tuple(sorted(finder.still_in, key=natural_key)))


def _joined(cases: Sequence[CaseBisection], columns: Sequence[Column], sought: Sought) -> Bisection:
    order = [column.id for column in columns]
    probed = {probe.version for case in cases for probe in case.probes}
    ranked = sorted(cases, key=lambda case: _MOST_DEFINITE_FIRST.index(case.outcome))
    return Bisection(
        outcome=ranked[0].outcome if ranked else "inconclusive",
        steps=tuple(sorted((step for case in cases for step in case.steps), key=lambda step: order.index(step.bad))),
        probed=tuple(version for version in order if version in probed),
        sought=sought,
        candidates=tuple(order),
        cases=tuple(ranked),
    )

"""`torchmatrix bisect`: which releases made the change."""

import math
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from torchmatrix.analysis.assessment import Pair
from torchmatrix.analysis.ordering import natural_key
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.bisect.answer import case_bisection, with_advice, with_shortcut
from torchmatrix.jobs.bisect.counted import AnswerProber
from torchmatrix.jobs.bisect.counted_answer import counted_bisection
from torchmatrix.jobs.bisect.later import FixFinder
from torchmatrix.jobs.bisect.probing import ENDS, Prober, Wanted, fewest_rounds
from torchmatrix.jobs.bisect.shortcut import Shortcut
from torchmatrix.jobs.explain.job import Explainer
from torchmatrix.jobs.explain.subject import Subject
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, make_plan, require_target
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.answers import COUNTED
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Bisection, CaseBisection, Outcome, Sought, Step
from torchmatrix.model.results import STEP, TOTAL
from torchmatrix.model.run_log import RunLog
from torchmatrix.privacy import scrubbed
from torchmatrix.stats.search import Answer, search
from torchmatrix.store.folder import BISECTION

_MOST_DEFINITE_FIRST: tuple[Outcome, ...] = ("found", "range", "gradual", "inconclusive", "no-change")


def plan_candidates(settings: Settings, progress: Progress) -> Plan:
    good, bad = settings.good, settings.bad
    if good is None or bad is None:
        raise InputError("bisect needs --good and --bad, such as --good 1.13.0 --bad 2.4.0")
    require_target("bisect", settings)
    return make_plan(
        "bisect",
        settings,
        progress,
        lambda environments: environments.candidates(good, bad, settings.among, settings.vary, settings.threads),
    )


def bisect(plan: Plan) -> Done:
    return carry_out(plan, partial(_counted if plan.settings.sought in COUNTED else _timed, plan))


def _counted(plan: Plan, run: OpenRun, cases: list[Case]) -> None:
    settings, columns, found, subjects = plan.settings, plan.columns, [], []
    for case in cases:
        answer = search(len(columns), prober := AnswerProber(plan, run, case), prober.threshold)
        told = counted_bisection(run.log, [column.id for column in columns], prober, answer)
        found.append(with_advice(told, [_with_left_out(plan, step)[0] for step in told.steps], settings.sought, True))
        subjects += [Subject(case, columns[low], columns[high], ()) for (low, high), _ in answer.steps[:1]]
    run.folder.write(BISECTION, scrubbed(_joined(found, columns, settings.sought)))
    if settings.explain:
        Explainer(plan, run).explain(subjects, [settings.sought])


def _timed(plan: Plan, run: OpenRun, cases: list[Case]) -> None:
    settings, columns = plan.settings, plan.columns

    def prober_for(case: Case) -> Prober:
        part = settings.part if case in cases else TOTAL
        wanted = Wanted(case, settings.sought, part, settings.threshold_for(case.id), settings.timeout_s)
        return Prober(wanted, columns, run.log, run.measurer, run.budget, plan.environments)

    run.measurer.measure(_first_look(run.log, cases, columns, settings))
    probers, answers, found = [prober_for(case) for case in cases], [], []
    for prober in probers:
        shortcut = Shortcut(run, columns, prober, prober_for)
        is_program = settings.sought == "slowdown" and prober.part == STEP == run.log.main_part(prober.case.id)
        answers.append(
            search(len(columns), prober, prober.threshold, len(cases), shortcut.guess if is_program else None)
        )
        told = case_bisection(run.log, columns, prober, answers[-1])
        if shortcut.prober and len(answers[-1].levels) == 2 and told.steps:
            on_call = case_bisection(run.log, columns, shortcut.prober, shortcut.answer)
            told = with_shortcut(told, on_call, shortcut.operator)
        steps = [_followed_up(plan, run, prober, shortcut, step) for step in told.steps]
        found.append(with_advice(told, steps, settings.sought, settings.find_fix))
    run.folder.write(BISECTION, scrubbed(_joined(found, columns, settings.sought)))
    if settings.explain:
        Explainer(plan, run).explain(_culprits(probers, answers, columns))


def _with_left_out(plan: Plan, step: Step) -> tuple[Step, Sequence[Column]]:
    """Add the releases that --among left out of a step. Also return those that come after it."""
    by_id = {column.id: column for column in plan.columns}
    line = plan.environments.releases_from(by_id[step.good], plan.settings.vary, plan.settings.threads)
    after = next((at + 1 for at, column in enumerate(line) if column.spec == by_id[step.bad].spec), 0)
    left_out = tuple(column.id for column in line[1 : max(1, after - 1)] if column.id not in by_id)
    return replace(step, left_out=left_out), line[after:] if after else ()


def _followed_up(plan: Plan, run: OpenRun, prober: Prober, shortcut: Shortcut, step: Step) -> Step:
    """Add the releases that --among left out of a step, and the later one that fixes it."""
    settings, good = plan.settings, next(column for column in plan.columns if column.id == step.good)
    step, after = _with_left_out(plan, step)
    if settings.sought != "slowdown" or not after or step.ratio is None or step.high is None:
        return step
    later = [column for column in after if settings.find_fix or plan.environments.is_ready(column)]
    finder = FixFinder(run.log, run.measurer, good, prober.threshold)
    if shortcut.prober and shortcut.answer.steps:  # the program then only confirms what its call shows
        size = max(each.interval.centre for each in shortcut.answer.steps)
        likely = finder.first_fixed(shortcut.prober.case, TOTAL, size, later, settings.find_fix)
        later = [likely] if likely else []
    fixed = finder.first_fixed(prober.case, prober.part_name(), math.log(step.ratio), later, settings.find_fix)
    return replace(step, fixed_in=fixed.id if fixed else None, still_in=tuple(sorted(finder.still_in, key=natural_key)))


def _first_look(log: RunLog, cases: Sequence[Case], columns: Sequence[Column], settings: Settings) -> Stage:
    """Return the stage of the ends' first rounds, in which all cases share their parents."""
    ends = [columns[0], columns[-1]]

    def is_open(case: str, pair: Pair) -> bool:
        return len(log.rounds_of(ENDS, case, *pair[:2])) < fewest_rounds(settings.sought)

    return Stage(ENDS, cases, ends, GivenPairs([Pair(ends[0].id, ends[1].id)], is_open), settings.threshold_for)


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


def _culprits(probers: Sequence[Prober], answers: Sequence[Answer], columns: Sequence[Column]) -> list[Subject]:
    """Return each case's largest step. One that was found by a timeout cannot be profiled."""
    subjects = []
    for prober, answer in zip(probers, answers, strict=True):
        if steps := [step for step in answer.steps if math.isfinite(step.interval.high)]:
            span = max(steps, key=lambda step: step.interval.centre).span
            subjects.append(Subject(prober.case, columns[span[0]], columns[span[1]], prober.rounds_of("confirm", span)))
    return subjects

"""`torchmatrix bisect`: which releases made the change."""

import math
from collections.abc import Sequence

from torchmatrix.analysis.assessment import Pair
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.bisect.answer import case_bisection
from torchmatrix.jobs.bisect.probing import ENDS, Prober, Question, fewest_rounds
from torchmatrix.jobs.explain.job import Explainer, Subject
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, make_plan, require_target
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Bisection, CaseBisection, Outcome, Sought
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
    settings, columns = plan.settings, plan.columns

    def question(case: Case) -> Question:
        return Question(case, settings.sought, settings.part, settings.threshold_for(case.id), settings.timeout_s)

    def work(run: OpenRun, cases: list[Case]) -> None:
        run.scheduler.measure(_first_look(run.log, cases, columns, settings))
        probers = [
            Prober(question(case), columns, run.log, run.scheduler, run.budget, plan.environments) for case in cases
        ]
        answers = [search(len(columns), prober, prober.threshold, len(cases)) for prober in probers]
        found = [case_bisection(run.log, columns, *both) for both in zip(probers, answers, strict=True)]
        run.folder.write(BISECTION, scrubbed(_joined(found, columns, settings.sought)))
        if settings.explain and settings.sought in ("slowdown", "speedup", "cliff"):
            Explainer(run, settings, plan.environments, plan.progress).explain(_culprits(probers, answers, columns))

    return carry_out(plan, work)


def _first_look(log: RunLog, cases: Sequence[Case], columns: Sequence[Column], settings: Settings) -> Stage:
    """Return the stage of the ends' first rounds, in which all cases share their parents."""
    ends = [columns[0], columns[-1]]

    def is_open(case: str, pair: Pair) -> bool:
        return len(log.shared(ENDS, case, *pair[:2])) < fewest_rounds(settings.sought)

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

"""`torchmatrix bisect`: which releases made the change."""

import math
from collections.abc import Sequence

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.bisection_answer import case_bisection
from torchmatrix.jobs.explanation import Subject, explain_subjects
from torchmatrix.jobs.launch import Done, Plan, carry_out, make_plan
from torchmatrix.jobs.probing import ENDS, Prober
from torchmatrix.measure.goals import Chosen, Stage
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.session import Session
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Bisection, CaseBisection, Outcome, Sought
from torchmatrix.privacy import scrubbed
from torchmatrix.stats.assessment import Pair
from torchmatrix.stats.search import Answer, search
from torchmatrix.stats.verdict import LOOKS
from torchmatrix.store.folder import BISECTION

_MOST_DEFINITE_FIRST: tuple[Outcome, ...] = ("found", "range", "gradual", "inconclusive", "no-change")


def plan_candidates(settings: Settings, progress: Progress) -> Plan:
    good, bad = settings.good, settings.bad
    if good is None or bad is None:
        raise InputError("bisect needs --good and --bad, such as --good 1.13.0 --bad 2.4.0")
    if not (settings.targets or settings.select or settings.tags):
        raise InputError("bisect needs a TARGET: a script, a case file, file.py::function or a built-in case")
    return make_plan(
        "bisect",
        settings,
        progress,
        lambda environments: environments.candidates(good, bad, settings.among, settings.vary, settings.threads),
    )


def bisect(plan: Plan) -> Done:
    def work(session: Session, cases: list[Case]) -> None:
        _first_look(session, cases, plan.columns)
        probers = [Prober(session, plan.columns, case) for case in cases]
        answers = [search(len(plan.columns), prober, prober.threshold, len(cases)) for prober in probers]
        found = [case_bisection(session, plan.columns, *both) for both in zip(probers, answers, strict=True)]
        session.folder.write(BISECTION, scrubbed(_joined(found, plan.columns, plan.settings.sought)))
        if plan.settings.explain and plan.settings.sought in ("slowdown", "speedup", "cliff"):
            explain_subjects(session, _culprits(probers, answers, plan.columns))

    return carry_out(plan, work)


def _first_look(session: Session, cases: Sequence[Case], columns: Sequence[Column]) -> None:
    """All cases share the parents of their first rounds."""
    ends = [columns[0], columns[-1]]

    def is_open(case: str, pair: Pair) -> bool:
        return len(session.ledger.shared(ENDS, case, *pair[:2])) < LOOKS[0]

    session.measure(Stage(ENDS, cases, ends, Chosen([Pair(ends[0].id, ends[1].id)], is_open)))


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
    """Each case's largest step. One that was found by a timeout cannot be profiled."""
    subjects = []
    for prober, answer in zip(probers, answers, strict=True):
        if steps := [step for step in answer.steps if math.isfinite(step.interval.high)]:
            span = max(steps, key=lambda step: step.interval.centre).span
            subjects.append(Subject(prober.case, columns[span[0]], columns[span[1]], prober.rounds_of("confirm", span)))
    return subjects

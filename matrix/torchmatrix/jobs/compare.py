"""`torchmatrix run`: every question, of every case in every column."""

import math
import time
from collections.abc import Sequence

from torchmatrix.analysis.assessment import Assessment
from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.asking import Asker
from torchmatrix.measure.stages import AllVerdicts, Stage
from torchmatrix.model import units
from torchmatrix.model.answers import COUNTED, TIME, Answer
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.model.results import STEP
from torchmatrix.questions.answering import ALL
from torchmatrix.report.content.answers import TITLE_WIDTH, line_of
from torchmatrix.stats.effort import allowance_s

_BETWEEN_RATIOS_S = 10
_LARGE = math.log(1.2)  # among many cases, a change that is worth a line before it is confirmed


def compare(plan: Plan) -> Done:
    return carry_out(plan, lambda run, cases: run.measurer.measure(matrix(plan, run, cases)))


def matrix(plan: Plan, run: OpenRun, cases: Sequence[Case], totals_suffice: bool = False) -> Stage:
    """Return the stage that asks for every answer. With `totals_suffice`, a changed total ends a case's rounds."""
    settings, ids, is_alone = plan.settings, [column.id for column in plan.columns], len(cases) == 1
    has_gate = bool({"slower", "changed", TIME} & set(settings.fail_on))
    assessment = Assessment(settings.shards, has_gate, run.device.kind != "cpu")
    timed, tests = [case for case in cases if not case.is_test], {case.id for case in cases if case.is_test}
    allowed_s = allowance_s(len(timed) or 1, has_budget=settings.budget_s is not None)
    rule = AllVerdicts(run.log, settings, assessment, timed, plan.columns, totals_suffice, allowed_s)
    counted = list(filter(settings.asks, COUNTED)) if len(ids) > 1 else []
    ratios = _RatioSoFar(assessment, is_alone)

    def tell(case: str, column: str, line: object) -> None:
        plan.progress.tell("  ".join(["", *[case] * (not is_alone), *[column] * (len(ids) > 2), str(line)]))

    def tell_answer(answer: Answer) -> None:
        if is_alone or (answer.status == "changed" and answer.case not in tests):  # those are told by cause
            tell(answer.case, answer.column, line_of(answer))

    def tell_ratios(case: Case) -> None:
        for pair in rule.pairs(case, run.log.alive(MAIN, case.id, ids)):
            if pair.against != "previous" and (so := ratios.of_rounds(pair) if pair.rounds else ratios.of_first(pair)):
                tell(case.id, pair.column, f"{TIME:{TITLE_WIDTH}} so far, unconfirmed: {so}")

    def tell_start(case: Case, column: str, fails: bool) -> None:
        if is_alone and "failure" in counted and column != ids[0]:
            so = f"it {'fails' if fails else 'starts'} in {column}"
            tell(case.id, column, f"{ALL['failure'].title:{TITLE_WIDTH}} so far, unconfirmed: {so}")

    asker = Asker(run.log, settings, run.lab_on, counted, ids, tell_answer) if counted else None
    is_timed = settings.asks(TIME)
    return Stage(MAIN, cases, plan.columns, rule, settings.threshold_for, asker, is_timed, tell_ratios, tell_start)


class _RatioSoFar:
    """Words a single case's ratio from its first runs on, and of many cases those that look changed."""

    def __init__(self, assessment: Assessment, is_alone: bool) -> None:
        self._assessment, self._is_alone = assessment, is_alone
        self._told: dict[tuple[str, str, str], float] = {}

    def of_first(self, pair: Pair) -> str:
        base_s, column_s = (pair.check(side).step_s for side in pair.sides)
        if not (self._is_alone and base_s and column_s):
            return ""
        return f"{STEP} roughly {column_s / base_s:.1f}x in the first runs, which are not paired"

    def of_rounds(self, pair: Pair) -> str:
        found = self._assessment.judgements(pair)[pair.main_part]
        if not found.interval or found.verdict != "inconclusive":
            return ""
        is_due = time.monotonic() - self._told.get(pair.key, -_BETWEEN_RATIOS_S) >= _BETWEEN_RATIOS_S
        if not (is_due if self._is_alone else pair.key not in self._told and abs(found.interval.centre) > _LARGE):
            return ""
        self._told[pair.key] = time.monotonic()
        return f"{pair.main_part} {found.interval.ratios()[0]:.2f}x after {units.count(len(found.values), 'round')}"

"""`torchmatrix run`: every question, of every case in every column."""

from collections.abc import Sequence

from torchmatrix.analysis.assessment import Assessment
from torchmatrix.jobs.asking import Asker
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.stages import AllVerdicts, Stage
from torchmatrix.model.answers import COUNTED, TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.report.content.answers import RatioSoFar
from torchmatrix.stats.effort import allowance_s


def compare(plan: Plan) -> Done:
    return carry_out(plan, lambda run, cases: run.measurer.measure(matrix(plan, run, cases)))


def matrix(plan: Plan, run: OpenRun, cases: Sequence[Case], totals_suffice: bool = False) -> Stage:
    """Return the stage that asks for every answer. With `totals_suffice`, a changed total ends a case's rounds."""
    settings, ids = plan.settings, [column.id for column in plan.columns]
    has_gate = bool({"slower", "changed", TIME} & set(settings.fail_on))
    assessment = Assessment(run.log, MAIN, settings.threshold_for, settings.shards, has_gate, run.device.kind != "cpu")
    allowed_s = allowance_s(len(cases), has_budget=settings.budget_s is not None)
    rule = AllVerdicts(run.log, assessment, cases, plan.columns, totals_suffice, allowed_s)
    counted = list(filter(settings.asks, COUNTED)) if len(ids) > 1 else []
    asker = Asker(run, settings, plan.progress, counted, ids, is_alone=len(cases) == 1) if counted else None
    ratios = RatioSoFar(run.log, assessment, ids, plan.progress.tell, is_alone=len(cases) == 1)
    return Stage(MAIN, cases, plan.columns, rule, settings.threshold_for, asker, settings.asks(TIME), ratios.tell)

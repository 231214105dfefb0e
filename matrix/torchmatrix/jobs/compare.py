"""`torchmatrix run`: every case in every column."""

from collections.abc import Sequence

from torchmatrix.analysis.assessment import Assessment
from torchmatrix.config.settings import Settings
from torchmatrix.jobs.launch import Done, carry_out
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.stages import AllVerdicts, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import MAIN
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.effort import allowance_s


def compare(plan: Plan) -> Done:
    return carry_out(
        plan, lambda run, cases: run.scheduler.measure(matrix(run.log, plan.settings, cases, plan.columns))
    )


def matrix(
    log: RunLog, settings: Settings, cases: Sequence[Case], columns: Sequence[Column], totals_suffice: bool = False
) -> Stage:
    """Return the stage that asks for a verdict on everything. With `totals_suffice`, a changed total ends a case."""
    assessment = Assessment(log, MAIN, settings.threshold_for, settings.shards)
    allowed_s = allowance_s(len(cases), has_budget=settings.budget_s is not None)
    rule = AllVerdicts(log, assessment, cases, columns, totals_suffice, allowed_s)
    return Stage(MAIN, cases, columns, rule, settings.threshold_for)

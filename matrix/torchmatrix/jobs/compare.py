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


def compare(plan: Plan) -> Done:
    return carry_out(
        plan, lambda run, cases: run.scheduler.measure(matrix(run.log, plan.settings, cases, plan.columns))
    )


def matrix(log: RunLog, settings: Settings, cases: Sequence[Case], columns: Sequence[Column]) -> Stage:
    """Return the stage that asks for a verdict on everything."""
    assessment = Assessment(log, MAIN, settings.threshold_for, settings.shards)
    return Stage(MAIN, cases, columns, AllVerdicts(log, assessment, cases, columns))

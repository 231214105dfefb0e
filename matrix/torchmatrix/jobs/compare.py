"""`torchmatrix run`: every case in every column."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import DEFAULT_SPECS, Settings
from torchmatrix.envs import Environments
from torchmatrix.jobs.launch import Done, Plan, carry_out, make_plan
from torchmatrix.measure.goals import Matrix, Stage
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.session import Session
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import MAIN
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.manifest import Job

# For each column. A first run should end in five minutes, even where a few cases would take longer to decide.
_DEFAULT_SUITE_S = 140


def plan_columns(job: Job, settings: Settings, progress: Progress) -> Plan:
    def choose(environments: Environments) -> Sequence[Column]:
        if settings.repeat is None:
            return environments.plan(settings.torch or DEFAULT_SPECS, settings.vary, settings.threads)
        past = RunFolder(Path(settings.repeat).expanduser())
        packages = {column.id: column.packages for column in past.ledger().columns.values()}
        return environments.repeat(past.manifest().columns, packages)

    return _with_default_budget(make_plan(job, settings, progress, choose))


def _with_default_budget(plan: Plan) -> Plan:
    settings = plan.settings
    chosen = settings.targets or settings.select or settings.tags or settings.all or settings.budget_s
    on_cpu = settings.devices == ("cpu",) or (settings.devices == ("auto",) and not plan.environments.has_gpu)
    if chosen or not on_cpu:
        return plan
    return plan._replace(settings=replace(settings, budget_s=_DEFAULT_SUITE_S * len(plan.columns)))


def compare(plan: Plan) -> Done:
    return carry_out(plan, lambda session, cases: measure_matrix(session, cases, plan.columns))


def measure_matrix(session: Session, cases: Sequence[Case], columns: Sequence[Column]) -> None:
    session.measure(Stage(MAIN, cases, columns, Matrix(session.ledger, session.settings, cases, columns)))

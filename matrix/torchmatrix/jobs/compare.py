"""`torchmatrix run`: every case in every column."""

from collections.abc import Sequence
from pathlib import Path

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


def plan_columns(job: Job, settings: Settings, progress: Progress) -> Plan:
    def choose(environments: Environments) -> Sequence[Column]:
        if settings.repeat is None:
            return environments.plan(settings.torch or DEFAULT_SPECS, settings.vary, settings.threads)
        past = RunFolder(Path(settings.repeat).expanduser())
        packages = {column.id: column.packages for column in past.ledger().columns.values()}
        return environments.repeat(past.manifest().columns, packages)

    return make_plan(job, settings, progress, choose)


def compare(plan: Plan) -> Done:
    return carry_out(plan, lambda session, cases: measure_matrix(session, cases, plan.columns))


def measure_matrix(session: Session, cases: Sequence[Case], columns: Sequence[Column]) -> None:
    session.measure(Stage(MAIN, cases, columns, Matrix(session.ledger, session.settings, cases, columns)))

"""Finds whether a gap is there with compilation off, and which of the compiler's defaults makes it."""

from collections.abc import Iterator, Sequence

from torchmatrix.jobs.explain.experiments import Experimenter, Trial
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.lab import WorkersLab
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Experiment
from torchmatrix.model.run_log import RunLog
from torchmatrix.questions.remedies import COMPILER, Remedy, changed_settings, narrowed

OFF = Trial(name="with compilation off", how="TORCHDYNAMO_DISABLE=1", env={"TORCHDYNAMO_DISABLE": "1"})
_TRITON = Trial(name="with the base's Triton", package="(pytorch-)?triton")


def is_compiled(log: RunLog, case: Case, *columns: Column) -> bool:
    return any(check.has_compiled for each in columns if (check := log.checks.get((case.id, each.id))))


def compiled_experiments(
    run: OpenRun, plan: Plan, experimenter: Experimenter, case: Case, base: Column, column: Column, gap: float
) -> Iterator[Experiment]:
    threshold = plan.settings.threshold_for(case.id)
    yield (off := experimenter.run(OFF, case, base, column, gap, threshold))
    if off.effect not in ("closes", "narrows"):
        return
    suspects = run.pool.with_workers(
        [base, column],
        lambda workers: changed_settings(
            WorkersLab(workers, run.log, run.budget, plan.progress), base.id, column.id, COMPILER
        ),
    )
    tried: dict[tuple[Remedy, ...], Experiment] = {}

    def helps(remedies: Sequence[Remedy]) -> bool | None:
        name = f"with the base's {remedies[0].name}" + f" and {len(remedies) - 1} more defaults" * (len(remedies) > 1)
        trial = Trial(
            name=name,
            how="; ".join(each.how for each in remedies),
            flags={e.path: e.value for e in remedies},
            is_one_sided=True,
        )
        found = tried[tuple(remedies)] = experimenter.run(trial, case, base, column, gap, threshold)
        return None if found.effect == "failed" and run.budget.left_s > 0 else found.effect in ("closes", "narrows")

    if suspects:
        culprits = narrowed(suspects, helps)
        yield tried[tuple(culprits or suspects)]
    versions = {run.log.columns[each.id].packages.get("triton") for each in (base, column)}
    if run.device.kind == "cuda" and len(versions - {None}) == 2 and column.recipe:
        yield experimenter.run(_TRITON, case, base, column, gap, threshold)

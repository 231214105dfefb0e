"""Measures the gap between two columns, profiles it, and tries settings that may close it."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.analysis import profiles, series
from torchmatrix.analysis.index import CHANGED
from torchmatrix.config.settings import Settings
from torchmatrix.envs import Environments
from torchmatrix.errors import InputError
from torchmatrix.jobs.compare import matrix
from torchmatrix.jobs.explain import answer as words
from torchmatrix.jobs.explain.experiments import Evidence, Experimenter, applicable, package_trials
from torchmatrix.jobs.explain.profiling import Profiler, Recorded, Tables
from torchmatrix.jobs.explain.reducing import Reducer, Replay, worst
from torchmatrix.jobs.explain.reproducer import reproducer
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, require_target
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.progress import Progress
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Experiment, Explanation
from torchmatrix.model.records import MAIN, Round
from torchmatrix.model.results import TOTAL
from torchmatrix.privacy import scrubbed
from torchmatrix.stats.verdict import Judgement, judge
from torchmatrix.store.folder import EXPLANATION

MOST_SUBJECTS = 5
_SHARE_FOR_VERDICTS = 0.6  # of a budget; the rest is kept for the profiles


class Subject(NamedTuple):
    case: Case
    base: Column
    column: Column
    rounds: Sequence[Round]  # in which the two were paired


def explain(plan: Plan) -> Done:
    if len(plan.columns) != 2:
        raise InputError(f"explain compares two columns, not {len(plan.columns)}; use --torch GOOD,BAD")
    require_target("explain", plan.settings)
    base, column = plan.columns

    def work(run: OpenRun, cases: list[Case]) -> None:
        with run.budget.portion(_SHARE_FOR_VERDICTS):
            run.scheduler.measure(matrix(run.log, plan.settings, cases, plan.columns, totals_suffice=True))
        ran = [case for case in cases if len(run.log.alive(MAIN, case.id, (base.id, column.id))) == 2]
        subjects = [Subject(case, base, column, run.log.shared(MAIN, case.id, base.id, column.id)) for case in ran]
        Explainer(run, plan.settings, plan.environments, plan.progress).explain(subjects)

    return carry_out(plan, work)


class Explainer:
    def __init__(self, run: OpenRun, settings: Settings, environments: Environments, progress: Progress) -> None:
        self._folder, self._device, self._log, self._budget, self._pool, self._scheduler = run
        self._threshold_for, self._with_experiments = settings.threshold_for, settings.experiments
        self._experimenter = Experimenter(run.log, run.scheduler, environments, progress)
        self._progress = progress

    def explain(self, subjects: Sequence[Subject]) -> None:
        """Write the explanations: the worst slowdown first, and unchanged cases only if there is nothing else."""
        judged = [(subject, self._judged(subject)) for subject in subjects]
        judged = [both for both in judged if both[1].interval]  # without one, there were no rounds of like work
        judged.sort(
            key=lambda both: (both[1].verdict != "slower", -abs(both[1].interval.centre if both[1].interval else 0))
        )
        chosen = [both for both in judged if both[1].verdict in ("slower", "faster")] or judged[:1]
        if len(chosen) > MOST_SUBJECTS:
            self._log.notice(
                f"The {MOST_SUBJECTS} largest of {len(chosen)} changes were explained; choose others with -k."
            )
        found = [self._explanation(*both) for both in chosen[:MOST_SUBJECTS]]
        if found:
            self._folder.write(EXPLANATION, scrubbed(replace(found[0], others=tuple(found[1:]))))

    def _judged(self, subject: Subject) -> Judgement:
        part = self._log.main_part(subject.case.id)
        seen = series.observe_part(subject.rounds, part, subject.base.id, subject.column.id)
        return judge(seen, self._threshold_for(subject.case.id))

    def _explanation(self, subject: Subject, judgement: Judgement) -> Explanation:
        case, base, column, rounds = subject
        assert judgement.interval is not None
        ratio, low, high = judgement.interval.ratios()
        base_s = median(series.levels(rounds, self._log.main_part(case.id), base.id))
        gap_s = base_s * (ratio - 1) if judgement.verdict in CHANGED else None
        self._progress.tell(f"Profiling {case.id} in {base.id} and {column.id}.")
        profiler = Profiler(self._pool, self._log, case, (base, column), base_s * max(1, ratio))
        tables, where, recorded = profiler.everything(self._folder, gap_s)
        shares = profiles.shares(gap_s, *tables[:3]) if gap_s and any(tables[:3]) else None
        infos = self._log.columns[base.id], self._log.columns[column.id]
        found = Explanation(
            case=case.id,
            base=base.id,
            column=column.id,
            verdict=judgement.verdict,
            ratio=ratio,
            low=low,
            high=high,
            base_s=base_s,
            column_s=base_s * ratio,
            operators=tuple(tables.operators[: profiles.MOST_ROWS]),
            kernels=tuple(tables.kernels[: profiles.MOST_ROWS]),
            python=tuple(profiles.outside_operators(tables.python, tables.operators)[: profiles.MOST_ROWS]),
            operator_share=shares.operators if shares else None,
            python_share=shares.python if shares else None,
            unexplained_share=shares.unexplained if shares else None,
            differences=tuple(words.differences(*infos)),
            links=words.links(*infos),
            traces=tables.traces,
            **where._asdict(),
        )
        if gap_s:
            found, cheap = self._reduced(
                found, subject, Reducer(self._log, self._scheduler, base, column, gap_s), recorded
            )
            found = replace(found, experiments=tuple(self._experiments(found, subject, tables, cheap)))
        return replace(found, answer=words.answer(found), leads=tuple(words.leads(found)))

    def _reduced(
        self, found: Explanation, subject: Subject, reducer: Reducer, recorded: Recorded
    ) -> tuple[Explanation, Replay | None]:
        """Add the calls and the reproducer. Also return the call that the reproducer makes, if there is one."""
        replays = reducer.replays(recorded)
        found, culprit = replace(found, calls=tuple(replay.call for replay in replays)), worst(replays)
        if culprit and (measured := reducer.reproducer(culprit, self._device.kind)):
            return replace(found, reproducer=measured[0], reduced=measured[1]), culprit
        mode = mode_of(subject.case, self._log.timings)
        return replace(
            found, reproducer=reproducer(subject.case, mode, self._device.kind, subject.column.threads)
        ), None

    def _experiments(
        self, found: Explanation, subject: Subject, tables: Tables, cheap: Replay | None
    ) -> Iterator[Experiment]:
        """Try packages, then settings. A program's are tried on its reproducer, as each would take minutes."""
        case, base, column, _ = subject
        assert found.ratio is not None
        gap, threshold = math.log(found.ratio), self._threshold_for(case.id)
        names = " ".join(row.name for table in tables[:3] for row in table)
        for trial in package_trials(base, column, names) if self._with_experiments else ():
            if self._budget.left_s > 0:
                yield (tried := self._experimenter.run(trial, case, base, column, gap, threshold))
                if tried.effect == "closes":
                    return
        remark = ""
        if self._log.main_part(case.id) != TOTAL:
            if not (cheap and found.reduced):
                return
            case, gap, remark = cheap.case, math.log(found.reduced.ratio), words.ON_THE_REPRODUCER
            names = f"aten::{cheap.call.operator.rpartition('.')[2]}"
        infos = self._log.columns[base.id], self._log.columns[column.id]
        evidence = Evidence(*infos, names, mode_of(case, self._log.timings).is_steady)
        for trial in applicable(evidence, self._device.kind) if self._with_experiments else ():
            if self._budget.left_s > 0 and not (trial.package and column.recipe is None):
                tried = self._experimenter.run(trial, case, base, column, gap, threshold)
                yield replace(tried, summary=tried.summary + remark)

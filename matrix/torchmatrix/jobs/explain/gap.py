"""Explains a gap in time: profiles it, replays its calls, and tries settings that may close it."""

import math
from collections.abc import Iterator
from statistics import median
from typing import Any

from msgspec.structs import asdict, replace

from torchmatrix.analysis import places, profiles, series
from torchmatrix.analysis.index import CHANGED
from torchmatrix.jobs.explain import answer as words
from torchmatrix.jobs.explain.compiled import compiled_experiments, is_compiled
from torchmatrix.jobs.explain.context import differences
from torchmatrix.jobs.explain.experiments import Evidence, Experimenter, applicable, package_trials
from torchmatrix.jobs.explain.profiling import WHAT, Profiled, Profiler
from torchmatrix.jobs.explain.reducing import Reducer, Replay, worst
from torchmatrix.jobs.explain.reproducer import reproducer
from torchmatrix.jobs.explain.subject import Subject, free_threads, on_threads
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.model.findings import Experiment, Explanation
from torchmatrix.stats.verdict import Judgement


class GapExplainer:
    def __init__(self, plan: Plan, run: OpenRun) -> None:
        self._plan, self._run, self._log = plan, run, run.log
        self._experimenter = Experimenter(run.log, run.measurer, plan.environments, plan.progress)

    def was_timed(self, subject: Subject) -> bool:
        return self._judged(subject).interval is not None

    def has_gap(self, subject: Subject) -> bool:
        return self._judged(subject).verdict in CHANGED

    def rank(self, subject: Subject) -> tuple[bool, float]:
        found = self._judged(subject)
        return found.verdict != "slower", -abs(found.interval.centre if found.interval else 0)

    def explained(self, subject: Subject) -> dict[str, Any]:
        """Return fields of explain.json."""
        first, remark = self._judged(subject), ""
        threads = None if first.verdict == "same" else free_threads(self._run, subject)
        if threads:
            self._plan.progress.tell(f"Other programs keep cores busy. Timing {subject.case.id} on fewer threads.")
            calmer = on_threads(self._run, subject, threads, self._plan.settings.threshold_for(subject.case.id))
            is_there = self.has_gap(calmer) and first.verdict in ("inconclusive", self._judged(calmer).verdict)
            remark = words.crowded(threads, first, self._judged(calmer), is_there)
            subject, threads = (calmer, threads) if is_there else (subject, None)
        found = replace(self._explanation(subject), threads=threads)
        found = replace(found, answer=f"{words.answer(found)} {remark}".strip(), leads=tuple(words.leads(found)))
        apart = ("case", "base", "column", "differences", "links", "answers", "reproducers")
        return {name: value for name, value in asdict(found).items() if name not in apart}

    def _explanation(self, subject: Subject) -> Explanation:
        case, base, column, rounds = subject
        judgement = self._judged(subject)
        assert judgement.interval is not None
        ratio, low, high = judgement.interval.ratios()
        base_s = median(series.levels(rounds, self._log.main_part(case.id), base.id))
        gap = profiles.Gap(base_s, base_s * (ratio - 1) if judgement.verdict in CHANGED else 0.0)
        self._plan.progress.tell(f"Profiling {case.id} in {base.id} and {column.id}.")
        profiler = Profiler(self._run, case, (base, column), base_s * max(1, ratio))
        seen = profiler.profiled(list(WHAT) if gap.delta_s else ["operators", "python"])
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
            operators=profiles.operators(seen.tables.get("operators"), gap),
            kernels=profiles.operators(seen.tables.get("kernels"), gap),
            python=profiles.operators(seen.tables.get("python"), gap, seen.operators),
            differences=tuple(differences(self._log.columns[base.id], self._log.columns[column.id])),
            traces=tuple(seen.traces),
            untried=tuple(seen.untried),
        )
        if gap.delta_s:
            found = replace(
                found,
                **profiles.shares(seen.tables, gap.delta_s)._asdict(),
                **places.attribute(seen.tables, gap)._asdict(),
            )
            found, cheap = self._reduced(found, subject, seen, gap.delta_s)
            found = replace(found, experiments=tuple(self._experiments(found, subject, seen, cheap)))
            if self._run.budget.left_s <= 0 and self._plan.settings.experiments:
                found = replace(found, untried=(*found.untried, "the remaining experiments (the budget ended)"))
        return found

    def _judged(self, subject: Subject) -> Judgement:
        return subject.judged(self._log, self._plan.settings.threshold_for(subject.case.id))

    def _reduced(
        self, found: Explanation, subject: Subject, seen: Profiled, gap_s: float
    ) -> tuple[Explanation, Replay | None]:
        """Add the calls and the reproducer. Also return the call that the reproducer makes, if there is one."""
        device, reducer = (
            self._run.device.kind,
            Reducer(self._log, self._run.measurer, subject.base, subject.column, gap_s),
        )
        replays = reducer.replays(seen)
        found, culprit = replace(found, calls=tuple(replay.call for replay in replays)), worst(replays)
        if culprit and (measured := reducer.reproducer(culprit, device)):
            return replace(found, reproducer=measured[0], reduced=measured[1]), culprit
        if seen.recorded and self._run.budget.left_s <= 0:
            found = replace(found, untried=(*found.untried, "the replay of its calls (the budget ended)"))
        mode = mode_of(subject.case, self._log.timings)
        return replace(found, reproducer=reproducer(subject.case, mode, device, subject.base, subject.column)), None

    def _experiments(
        self, found: Explanation, subject: Subject, seen: Profiled, cheap: Replay | None
    ) -> Iterator[Experiment]:
        """Try packages, compilation, then settings. A long program's are tried on its reproducer."""
        case, base, column, _ = subject
        if not self._plan.settings.experiments:
            return
        assert found.ratio is not None
        gap, threshold = math.log(found.ratio), self._plan.settings.threshold_for(case.id)
        names = " ".join(row.name for table in seen.tables.values() for row in table.rows)
        for trial in package_trials(base, column, names):
            if self._run.budget.left_s > 0:
                yield (tried := self._experimenter.run(trial, case, base, column, gap, threshold))
                if tried.effect == "closes":
                    return
        if is_compiled(self._log, case, base, column):
            yield from compiled_experiments(self._run, self._plan, self._experimenter, case, base, column, gap)
        remark = ""
        if mode_of(case, self._log.timings).is_cut_short:
            if not (cheap and found.reduced):
                return
            case, gap, remark = cheap.case, math.log(found.reduced.ratio), words.ON_THE_REPRODUCER
            names = f"aten::{cheap.call.operator.rpartition('.')[2]}"
        infos = self._log.columns[base.id], self._log.columns[column.id]
        evidence = Evidence(*infos, names, mode_of(case, self._log.timings).is_steady)
        for trial in applicable(evidence, self._run.device.kind):
            if self._run.budget.left_s > 0 and not (trial.package and column.recipe is None):
                tried = self._experimenter.run(trial, case, base, column, gap, threshold)
                yield replace(tried, summary=tried.summary + remark)

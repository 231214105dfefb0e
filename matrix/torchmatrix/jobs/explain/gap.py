"""Explains a gap in time: profiles it, replays its calls, and tries settings that may close it."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from torchmatrix.analysis import places, profiles
from torchmatrix.analysis.index import CHANGED
from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.explain import answer as words
from torchmatrix.jobs.explain.context import differences
from torchmatrix.jobs.explain.experiments import Experimenter, applicable, packages
from torchmatrix.jobs.explain.profiling import WHAT, Profiled, Profiler
from torchmatrix.jobs.explain.reducing import Reducer, Replay, worst
from torchmatrix.jobs.explain.whole_case import whole_case
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.workers import cores
from torchmatrix.model import units
from torchmatrix.model.findings import Experiment, Explanation
from torchmatrix.model.results import TOTAL
from torchmatrix.stats.verdict import LOOKS

_MOST_ROUNDS = LOOKS[2]  # on fewer threads
_SHARE_OF_BUDGET = 0.5  # for those; the rest is kept for the profiles


class GapExplainer:
    def __init__(self, plan: Plan, run: OpenRun) -> None:
        self._plan, self._run = plan, run

    def explained(self, pair: Pair, file: str) -> tuple[list[str], dict[str, Any]]:
        """Return the sentences, and fields of explain.json. `file` is the name that a reproducer would get."""
        first, remark = pair.judged(), ""
        threads = None if first.verdict == "same" else self._free_threads(pair)
        if threads:
            self._plan.progress.tell(f"Other programs keep cores busy. Timing {pair.case.id} on fewer threads.")
            fewer = (calmer := self._on_threads(pair, threads)).judged()
            is_there = fewer.verdict in CHANGED and first.verdict in ("inconclusive", fewer.verdict)
            remark = words.on_fewer_threads(threads, first, fewer, is_there)
            pair, threads = (calmer, threads) if is_there else (pair, None)
        found = replace(self._explanation(pair), threads=threads)
        found = replace(found, leads=tuple(words.leads(found)))
        fields = {name: value for name, value in asdict(found).items() if name not in ("differences", "reproducer_for")}
        part = f"That is its {pair.main_part}." * (pair.is_server and pair.main_part != TOTAL)
        first_sentence, *rest = words.sentences(found, file)
        return [first_sentence, part, *rest, remark], fields

    def _free_threads(self, pair: Pair) -> int | None:
        """Return for how many threads other programs leave cores, if that is fewer than the columns use.

        Threads without a core of their own wait for each other, in whichever operator they happen to be.
        """
        threads = {pair.log.columns[side].threads or 1 for side in pair.sides}
        if self._run.device.kind != "cpu" or len(threads) > 1 or (used := min(*threads, cores.usable_cores())) == 1:
            return None
        free = max(1, round(cores.idle_cores()))
        return free if free < used else None

    def _on_threads(self, pair: Pair, threads: int) -> Pair:
        """Measure the pair again with so many threads."""
        measurer, name = self._run.measurer, f"on {units.count(threads, 'thread')}"
        base, column = (measurer.add(replace(c, id=f"{c.id} {name}", threads=threads)) for c in measurer.columns(pair))
        pair = pair._replace(base=base, column=column, stage=f"{pair.case.id}: {pair.base} and {column}")
        with self._run.budget.portion(_SHARE_OF_BUDGET):
            measurer.time([pair], lambda each: len(each.rounds) < _MOST_ROUNDS and each.judged().is_open)
        return pair

    def _explanation(self, pair: Pair) -> Explanation:
        judgement, base_s = pair.judged(), pair.base_s()
        assert judgement.interval is not None
        ratio, low, high = judgement.interval.ratios()
        gap = profiles.Gap(base_s, base_s * (ratio - 1) if judgement.verdict in CHANGED else 0.0)
        seen = Profiled(untried=["profiles, which need a script that calls the server's model in a loop"])
        if not pair.is_server:
            self._plan.progress.tell(f"Profiling {pair.case.id} in {pair.base} and {pair.column}.")
            profiler = Profiler(self._run, pair, base_s * max(1, ratio))
            seen = profiler.profiled(list(WHAT) if gap.delta_s else ["operators", "python"])
        found = Explanation(
            **pair.names(),
            verdict=judgement.verdict,
            ratio=ratio,
            low=low,
            high=high,
            base_s=base_s,
            column_s=base_s * ratio,
            operators=profiles.operators(seen.tables.get("operators"), gap),
            kernels=profiles.operators(seen.tables.get("kernels"), gap),
            python=profiles.operators(seen.tables.get("python"), gap, seen.operators),
            differences=tuple(differences(*(pair.log.columns[side] for side in pair.sides))),
            traces=tuple(seen.traces),
            untried=tuple(seen.untried),
        )
        if not gap.delta_s:
            return found
        shares, located = profiles.shares(seen.tables, gap.delta_s), places.attribute(seen.tables, gap)
        found, cheap = self._reduced(replace(found, **shares._asdict(), **located._asdict()), pair, seen, gap.delta_s)
        if pair.settings.experiments:
            found = replace(found, experiments=tuple(self._experiments(found, pair, seen, cheap)))
            if self._run.budget.left_s <= 0:
                found = replace(found, untried=(*found.untried, "the remaining experiments (the budget ended)"))
        return found

    def _reduced(
        self, found: Explanation, pair: Pair, seen: Profiled, gap_s: float
    ) -> tuple[Explanation, Replay | None]:
        """Add the calls and the reproducer. Also return the call that the reproducer makes, if there is one."""
        device, reducer = self._run.device.kind, Reducer(self._run.measurer, pair, gap_s)
        replays = reducer.replays(seen)
        found, culprit = replace(found, calls=tuple(replay.call for replay in replays)), worst(replays)
        if culprit and (measured := reducer.reduced(culprit, device)):
            return replace(found, reproducer=measured[0], reduced=measured[1]), culprit
        if seen.recorded and self._run.budget.left_s <= 0:
            found = replace(found, untried=(*found.untried, "the replay of its calls (the budget ended)"))
        whole = whole_case(pair.case, mode_of(pair.case, pair.log.timings), device, *self._run.measurer.columns(pair))
        return replace(found, reproducer=whole), None

    def _experiments(
        self, found: Explanation, pair: Pair, seen: Profiled, cheap: Replay | None
    ) -> Iterator[Experiment]:
        """Try packages, compilation, then every setting. A long program's settings are tried on its reproducer."""
        assert found.ratio is not None
        experimenter = Experimenter(self._plan, self._run, pair, math.log(found.ratio))
        names = " ".join(row.name for table in seen.tables.values() for row in table.rows)
        base, column = self._run.measurer.columns(pair)
        yield from (tried := experimenter.search(packages(base, column, names)))
        if any(each.effect == "closes" for each in tried):
            return
        if any(pair.check(side).has_compiled for side in pair.sides):
            yield from experimenter.of_compiler()
        if on_reproducer := mode_of(pair.case, pair.log.timings).is_cut_short:
            if not (cheap and found.reduced):
                return
            pair, names = pair._replace(case=cheap.case), f"aten::{cheap.call.operator.rpartition('.')[2]}"
            experimenter = Experimenter(self._plan, self._run, pair, math.log(found.reduced.ratio))
        infos = [pair.log.columns[side] for side in pair.sides]
        is_steady = mode_of(pair.case, pair.log.timings).is_steady
        for remedy in applicable(infos, names, is_steady, self._run.device.kind):
            yield from (replace(each, on_reproducer=on_reproducer) for each in experimenter.search([remedy]))

"""Replays a case's suspect calls as paired measurements, and measures a reproducer of the worst."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.config.settings import Settings
from torchmatrix.jobs.explain.profiling import Profiled
from torchmatrix.measure.measuring import Measurer
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Call, Reduced
from torchmatrix.model.results import TOTAL
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions import snippets
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, estimate, judge
from torchmatrix.targets.script import program_case
from torchmatrix.targets.statement import statement_case
from torchmatrix.targets.typed import Target

_MOST_SUSPECTS = 6
_SUSPECT_SHARE = 0.05  # of the gap, in the recording
_LEAST_SHARE = 0.1  # of the gap, for a call to be worth a reproducer
_LEAST_CHANGE = as_threshold(10)  # in one such call


class Replay(NamedTuple):
    call: Call
    case: Case
    code: snippets.Snippet
    share: float  # of the gap, counting only what the call itself became slower or faster by


class Reducer:
    def __init__(self, log: RunLog, measurer: Measurer, base: Column, column: Column, gap_s: float) -> None:
        self._log, self._measurer, self._base, self._column, self._gap_s = log, measurer, base, column, gap_s
        self._pair = Pair(base.id, column.id)

    def replays(self, seen: Profiled) -> list[Replay]:
        """Return the suspects that could be replayed in both columns, the largest change first."""
        if not seen.recorded:
            return []
        before, after = seen.recorded
        suspicion = {
            row.name: row.delta_s / self._gap_s for row in seen.tables["calls"].rows if row.name in before | after
        }
        keys = sorted(suspicion, key=lambda key: -suspicion[key])[:_MOST_SUSPECTS]
        keys = [key for key in keys if suspicion[key] >= _SUSPECT_SHARE]
        calls = [(after.get(key) or before[key], before.get(key) or after[key]) for key in keys]
        codes = [snippets.snippet(*both, self._base, self._column) for both in calls]
        cases = [_case(call, code) for (call, _), code in zip(calls, codes, strict=True)]
        stage = self._measure(cases, EARLY_ROUNDS)
        found = []
        for key, case, code in zip(keys, cases, codes, strict=True):
            rounds = self._log.rounds_of(stage, case.id, *self._pair[:2])
            if len(rounds) >= EARLY_ROUNDS:
                one_s = median(series.levels(rounds, TOTAL, self._base.id))
                ratio = estimate(series.observe_part(rounds, TOTAL, *self._pair[:2])).ratios()[0]
                call = _call(before.get(key), after.get(key), one_s, one_s * ratio)
                found.append(
                    Replay(call, case, code, min(call.count, call.base_count) * one_s * (ratio - 1) / self._gap_s)
                )
        return sorted(found, key=lambda replay: -replay.call.delta_s / self._gap_s)

    def reproducer(self, replay: Replay, device: str) -> tuple[str, Reduced] | None:
        """Return a script and its measurement, if it shows the change when run as a script."""
        call = replay.call
        text = snippets.script(replay.code, self._base, self._column, device, call.column_s / call.count)
        if text.count("\n") > snippets.MOST_LINES:
            return None
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "reproducer.py")).write_text(text, encoding="utf-8")
            # The columns have their variables already.
            case = program_case(Target(str(path), Settings(steps="all")), "script")
            case = replace(case, id=f"reproducer {case.digest[:6]}", fresh=False)
            stage = self._measure([case], LOOKS[1])
        rounds = self._log.rounds_of(stage, case.id, *self._pair[:2])
        timer = _timer(self._log, stage, case.id)
        found = judge(series.observe_part(rounds, timer, *self._pair[:2]), _LEAST_CHANGE)
        if found.interval is None or found.verdict != ("slower" if self._gap_s > 0 else "faster"):
            return None
        ratio, low, high = found.interval.ratios()
        change_s = call.count * median(series.levels(rounds, timer, self._base.id)) * (ratio - 1)
        return text, Reduced(ratio=ratio, low=low, high=high, share=change_s / self._gap_s, operator=call.operator)

    def _measure(self, cases: Sequence[Case], most_rounds: int) -> str:
        """Measure until each case's change is proven, and return the stage's name."""
        stage = f"replay: {self._base.id} {self._column.id}"

        def is_open(case: str, pair: Pair) -> bool:
            rounds = self._log.rounds_of(stage, case, *pair[:2])
            seen = series.observe_part(rounds, _timer(self._log, stage, case), *pair[:2])
            return len(rounds) < most_rounds and judge(seen, _LEAST_CHANGE).is_open

        rule = GivenPairs([self._pair], is_open)
        self._measurer.measure(Stage(stage, cases, [self._base, self._column], rule, lambda _: _LEAST_CHANGE))
        return stage


def worst(replays: Sequence[Replay]) -> Replay | None:
    """Return the call that carries most of the gap by its own change, if that is a good share."""
    return max((replay for replay in replays if replay.share >= _LEAST_SHARE), key=lambda r: r.share, default=None)


def _timer(log: RunLog, stage: str, case: str) -> str:
    """Return the part that is the call alone: a script's timer, or else the total."""
    samples = (sample for round_ in log.rounds[stage, case] for sample in round_.samples.values())
    return next((name for each in samples for name, part in each.parts.items() if part.source is not None), TOTAL)


def _case(call: RecordedCall, code: snippets.Snippet) -> Case:
    """Return a statement whose id follows from its code, so that a resumed run finds its rounds."""
    set_up, statement = "\n".join(["import os", *code.set_up]), "\n".join(code.statement)
    name = f"{call['operator']} {hashlib.sha256((set_up + statement).encode()).hexdigest()[:6]}"
    return replace(statement_case(name, set_up, statement), random=True)


def _call(before: RecordedCall | None, after: RecordedCall | None, base_s: float, column_s: float) -> Call:
    call = after or before
    assert call is not None
    base_count, count = (side["count"] if side else 0 for side in (before, after))
    return Call(
        operator=call["operator"],
        inputs=call["inputs"] + (", with backward" if call["backward"] else ""),
        count=count,
        base_count=base_count,
        module=call["module"],
        base_s=base_count * base_s,
        column_s=count * column_s,
        delta_s=count * column_s - base_count * base_s,
    )

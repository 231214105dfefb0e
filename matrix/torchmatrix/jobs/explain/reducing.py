"""Replays a case's suspect calls as paired measurements, and measures a reproducer of the worst."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.analysis.pair import Pair
from torchmatrix.config.settings import Settings
from torchmatrix.jobs.explain.profiling import Profiled
from torchmatrix.measure.measuring import Measurer
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Call, Reduced
from torchmatrix.model.results import TOTAL
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions import reproducer
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Judgement, estimate, judge
from torchmatrix.targets.script import program_case
from torchmatrix.targets.statement import statement_case
from torchmatrix.targets.typed import Target

_MOST_SUSPECTS = 6
_TIMED_S = 0.05  # in each of a reproducer's repeats
_SUSPECT_SHARE = 0.05  # of the gap, in the recording
_LEAST_SHARE = 0.1  # of the gap, for a call to be worth a reproducer
_LEAST_CHANGE = as_threshold(10)  # in one such call


class Replay(NamedTuple):
    call: Call
    case: Case
    code: reproducer.Snippet
    share: float  # of the gap, counting only what the call itself became slower or faster by


class Reducer:
    def __init__(self, measurer: Measurer, pair: Pair, gap_s: float) -> None:
        self._measurer, self._gap_s = measurer, gap_s
        self._pair = pair._replace(stage=f"replay: {pair.base} {pair.column}")
        self._base, self._column = measurer.columns(pair)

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
        codes = [reproducer.snippet(*both, self._base, self._column) for both in calls]
        cases = [_case(call, code) for (call, _), code in zip(calls, codes, strict=True)]
        found = []
        for key, pair, code in zip(keys, self._measure(cases, EARLY_ROUNDS), codes, strict=True):
            if len(pair.rounds) >= EARLY_ROUNDS:
                one_s, ratio = pair.base_s(TOTAL), estimate(pair.observations(TOTAL)).ratios()[0]
                call = _call(before.get(key), after.get(key), one_s, one_s * ratio)
                call = replace(call, file=self._pair.case.short_name(call.file))
                share = min(call.count, call.base_count) * one_s * (ratio - 1) / self._gap_s
                found.append(Replay(call, pair.case, code, share))
        return sorted(found, key=lambda replay: -replay.call.delta_s / self._gap_s)

    def reduced(self, replay: Replay, device: str) -> tuple[str, Reduced] | None:
        """Return a script and its measurement, if it shows the change when run as a script."""
        call = replay.call
        number, (set_up, statement) = max(1, round(_TIMED_S * call.count / call.column_s)), replay.code
        waits = [f"torch.{device}.synchronize()"] * (device != "cpu")
        code = reproducer.Snippet(["import timeit", *set_up], [*statement, *waits])
        ending = [
            "call()",
            f"seconds = min(timeit.repeat(call, number={number}, repeat=5)) / {number}",
            'print(f"torch {torch.__version__}: {seconds * 1e6:.1f} us a call")',
        ]
        text = reproducer.script(code, self._base, self._column, device, ending)
        if text.count("\n") > reproducer.MOST_LINES:
            return None
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "reproducer.py")).write_text(text, encoding="utf-8")
            # The columns have their variables already.
            case = program_case(Target(str(path), Settings(steps="all")), "script")
            case = replace(case, id=f"reproducer {case.digest[:6]}", fresh=False)
            (pair,) = self._measure([case], LOOKS[1])
        found = _judged(pair)
        if found.interval is None or found.verdict != ("slower" if self._gap_s > 0 else "faster"):
            return None
        ratio, low, high = found.interval.ratios()
        change_s = call.count * pair.base_s(_timer(pair)) * (ratio - 1)
        return text, Reduced(ratio=ratio, low=low, high=high, share=change_s / self._gap_s, operator=call.operator)

    def _measure(self, cases: Sequence[Case], most_rounds: int) -> list[Pair]:
        """Measure until each case's change is proven."""
        pairs = [self._pair._replace(case=case) for case in cases]
        self._measurer.time(pairs, lambda each: len(each.rounds) < most_rounds and _judged(each).is_open, _LEAST_CHANGE)
        return pairs


def worst(replays: Sequence[Replay]) -> Replay | None:
    """Return the call that carries most of the gap by its own change, if that is a good share."""
    return max((replay for replay in replays if replay.share >= _LEAST_SHARE), key=lambda r: r.share, default=None)


def _judged(pair: Pair) -> Judgement:
    return judge(pair.observations(_timer(pair)), _LEAST_CHANGE)


def _timer(pair: Pair) -> str:
    """Return the part that is the call alone: a script's timer, or else the total."""
    samples = (sample for round_ in pair.rounds for sample in round_.samples.values())
    return next((name for each in samples for name, part in each.parts.items() if part.source is not None), TOTAL)


def _case(call: RecordedCall, code: reproducer.Snippet) -> Case:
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
        file=call["file"],
        line=call["line"],
        base_s=base_count * base_s,
        column_s=count * column_s,
        delta_s=count * column_s - base_count * base_s,
    )

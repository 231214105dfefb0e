"""Makes the comparisons of a run's times, each with what the other questions found about its pair's work."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from torchmatrix.analysis import likeness
from torchmatrix.analysis.assessment import Assessment
from torchmatrix.analysis.pair import Pair, matrix_pairs
from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.model.results import STARTUP_PARTS, STEP, TOTAL, Comparison
from torchmatrix.model.run_log import RunLog
from torchmatrix.questions import result
from torchmatrix.questions.answering import find
from torchmatrix.questions.compile.facts import only_eager_side
from torchmatrix.questions.wording import summary
from torchmatrix.stats.verdict import LOOKS

_DIGITS = 5
_OTHER_WORK = "Its result changed, so it may have done other work, and no speed-up is claimed."


def comparisons_of(
    log: RunLog, settings: Settings, cases: Sequence[Case], ids: Sequence[str], is_search: bool
) -> Iterator[Comparison]:
    """Yield one for each part of each pair. A search has each pair from its longest stage."""
    pairs = (_searched_pairs if is_search else _matrix_pairs)(log, settings, cases, ids)
    pairs = [pair for pair in pairs if settings.asks(TIME) or log.has_rounds(pair.case.id)]
    assessments = {pair.stage: Assessment(settings.shards) for pair in pairs}
    for name, assessment in assessments.items():
        assessment.recount([pair for pair in pairs if pair.stage == name])
    costs_s = [round_.wall_s for rounds in log.rounds.values() for round_ in rounds]
    for pair in pairs:
        yield from _of_pair(pair, assessments[pair.stage], [round_.wall_s for round_ in pair.rounds] or costs_s)


def _of_pair(pair: Pair, assessment: Assessment, costs_s: Sequence[float]) -> Iterator[Comparison]:
    is_answered = (result.QUESTION.name, *pair.key) in pair.log.observed
    found = find(result.QUESTION, pair) if is_answered else result.of_first_runs(pair)
    output, aside, eager = result.output_of(found), assessment.aside(pair), only_eager_side(pair)
    output_note = "" if output == "same" else summary(result.QUESTION, pair, found)
    other_inputs = likeness.other_inputs(*map(pair.check, pair.sides))
    for part, judgement in assessment.judgements(pair).items():
        ratio, low, high = judgement.interval.ratios() if judgement.interval else (None, None, None)
        counts = part not in aside and part not in STARTUP_PARTS
        is_withheld = counts and judgement.verdict == "faster" and result.may_be_other_work(found)
        notes = [
            f"{eager} does not run compiled code here." if eager and counts else "",
            *([_OTHER_WORK] if is_withheld else [other_inputs if part == pair.main_part else "", judgement.note]),
        ]
        offends = judgement.verdict != "same" or output == "different"
        yield Comparison(
            **pair.names(),
            part=part,
            against=pair.against,
            verdict="inconclusive" if is_withheld else judgement.verdict,
            ratio=ratio,
            low=low,
            high=high,
            rounds=len(judgement.values),
            round_ratios=tuple(round(math.exp(value), _DIGITS) for value in judgement.values),
            note=" ".join(filter(None, notes)),
            unlike=bool(other_inputs) or is_withheld,
            is_eager=bool(eager) and counts,
            more_s=judgement.more_rounds * statistics.fmean(costs_s) if judgement.more_rounds and costs_s else None,
            output=output,
            output_note=output_note,
            accepted=pair.settings.acceptance(pair.case.id, pair.column, ratio) if offends else "",
            aside=part in aside,
        )


def _matrix_pairs(log: RunLog, settings: Settings, cases: Sequence[Case], ids: Sequence[str]) -> list[Pair]:
    """Return each case's pairs. Where it does not run on the baseline, the first column that it runs on stands in."""
    pairs = (pair for case in cases for pair in matrix_pairs(log, settings, case, log.alive(MAIN, case.id, ids)))
    return [pair for pair in pairs if (pair.against != "previous" and pair.base == ids[0]) or pair.rounds]


def _searched_pairs(log: RunLog, settings: Settings, cases: Sequence[Case], ids: Sequence[str]) -> list[Pair]:
    found: dict[tuple[str, str, str], Pair] = {}
    for case, stage in itertools.product(cases, log.stages):
        for round_ in log.rounds[stage, case.id]:
            for base, column in itertools.combinations([c for c in ids if c in round_.samples], 2):
                pair = Pair(log, settings, case, base, column, stage, "baseline" if base == ids[0] else "previous")
                found[pair.key] = max(pair, found.get(pair.key, pair), key=lambda each: len(each.rounds))
    return list(found.values())


def noise_of(comparisons: Sequence[Comparison]) -> float | None:
    spreads = [
        statistics.stdev(math.log(max(ratio, 10**-_DIGITS)) for ratio in comparison.round_ratios)
        for comparison in comparisons
        if comparison.part in (TOTAL, STEP) and comparison.counts and comparison.rounds >= LOOKS[0]
    ]
    return statistics.median(spreads) if spreads else None

"""Turns a run's log into results: the cells, the comparisons and the warnings."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from torchmatrix.analysis import likeness
from torchmatrix.analysis.assessment import Assessment
from torchmatrix.analysis.cells import measured_cell, with_sum
from torchmatrix.analysis.outputs import compare_outputs
from torchmatrix.analysis.pair import Pair, matrix_pairs
from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.records import MAIN, Checked, Round, Swept, Timing
from torchmatrix.model.results import STEP, TOTAL, CaseInfo, Cell, Comparison, Results, Steps
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.thresholds import as_percent
from torchmatrix.portable import names as boundaries
from torchmatrix.stats.sharding import share
from torchmatrix.stats.verdict import LOOKS

_DIGITS = 5
_BOUNDARIES = {
    boundaries.OPTIMIZER: "the optimizer's step ({})",
    boundaries.MODULE: "the call of the module {}",
    boundaries.COMPILED: "the call of the compiled function {}",
    boundaries.NAMED: "the call of {}",
    boundaries.LOOP: "a pass of the loop at {}",
    boundaries.GRAPH: "the replay of a CUDA graph ({})",
    boundaries.TIMER: "the timer at {}",
}
_CUT_SHORT = "The budget ended the run before everything was decided; --resume goes on from there."


def summarize(log: RunLog, settings: Settings, planned: Sequence[Column], device: str, job: str) -> Results:
    """Return the results.

    A search has the columns that were probed, and each pair from its longest stage. A sweep has its columns alone.
    """
    search = job == "bisect"
    # Where the line that listed the cases is lost, the rounds still name them.
    named = {name: Case(id=name, file="", kind=timing.kind) for name, timing in log.timings.items()}
    cases = share(log.cases, settings.shard) if log.cases else list(named.values())
    cases = [] if job == "sweep" else cases
    every_round: Iterator[Round | Swept] = itertools.chain(*log.rounds.values(), *log.swept.values())
    columns = [
        log.columns.get(column.id) or ColumnInfo(id=column.id, spec=column.spec)
        for column in planned
        if column.id in log.columns or not search
    ]
    ids = [column.id for column in columns]
    stages = log.stages if search else [MAIN]
    pairs = (_searched_pairs if search else _matrix_pairs)(log, settings, cases, ids)
    pairs = [each for each in pairs if settings.asks(TIME) or log.has_rounds(each.case.id)]
    comparisons = list(_comparisons(log, settings, pairs))
    cells = {
        column: {c.id: _cell(log, stages, c, column, device != "cpu", settings.asks(TIME)) for c in cases}
        for column in ids
    }
    return Results(
        columns=tuple(columns),
        cells=tuple(with_sum(cells[column][c.id], c, cells[column]) for c in cases for column in ids),
        comparisons=tuple(comparisons),
        cases=tuple(_case_info(log, settings, case) for case in cases),
        warnings=(
            *log.notices,
            *(settings.idle_patterns([c.id for c in log.cases], [c.id for c in planned]) if log.cases else ()),
            *([_CUT_SHORT] if log.finished and log.finished.out_of_budget else []),
        ),
        complete=log.finished is not None,
        device=device,
        threshold=settings.threshold_percent,
        noise=_noise(comparisons),
        measuring_s=math.fsum(round_.wall_s for round_ in every_round),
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


def _comparisons(log: RunLog, settings: Settings, pairs: Sequence[Pair]) -> Iterator[Comparison]:
    assessments = {pair.stage: Assessment(settings.shards) for pair in pairs}
    for name, assessment in assessments.items():
        assessment.recount([pair for pair in pairs if pair.stage == name])
    costs_s = [round_.wall_s for rounds in log.rounds.values() for round_ in rounds]
    for pair in pairs:
        case = pair.case
        output, output_note = compare_outputs(*log.check_pair(*pair.key), case.random)
        own_s = [round_.wall_s for round_ in pair.rounds] or costs_s
        unlike = likeness.other_inputs(*log.check_pair(*pair.key))
        aside = assessments[pair.stage].aside(pair)
        for part, judgement in assessments[pair.stage].judgements(pair).items():
            ratio, low, high = judgement.interval.ratios() if judgement.interval else (None, None, None)
            offends = judgement.verdict != "same" or output == "different"
            yield Comparison(
                case=case.id,
                part=part,
                base=pair.base,
                column=pair.column,
                against=pair.against,
                verdict=judgement.verdict,
                ratio=ratio,
                low=low,
                high=high,
                rounds=len(judgement.values),
                round_ratios=tuple(round(math.exp(value), _DIGITS) for value in judgement.values),
                note=" ".join(filter(None, [unlike if part == log.main_part(case.id) else "", judgement.note])),
                unlike=bool(unlike),
                more_s=judgement.more_rounds * statistics.fmean(own_s) if judgement.more_rounds and own_s else None,
                output=output,
                output_note=output_note,
                accepted=settings.acceptance(case.id, pair.column, ratio) if offends else "",
                aside=part in aside,
            )


def _cell(log: RunLog, stages: Sequence[str], case: Case, column: str, has_queue: bool, is_timed: bool) -> Cell:
    if log.column_failed(column):
        info = log.columns[column]
        return Cell(case=case.id, column=column, status="failed", message=info.message, log=info.log)
    for stage in stages:
        if ended := log.ended.get((stage, case.id, column)):
            details: dict[str, Any] = {"message": ended.message, "traceback": ended.traceback, "log": ended.log}
            if ended.status != "skipped":
                details |= {"file": ended.file or None, "line": ended.line or None, "step": ended.step}
            return Cell(case=case.id, column=column, status=ended.status, **details)
    rounds = [round_ for stage in stages for round_ in log.rounds_of(stage, case.id, column)]
    if rounds:
        return measured_cell(case, column, rounds, log.checks.get((case.id, column)), has_queue)
    is_wanted = log.finished is None or log.finished.out_of_budget
    if (case.id, column) in log.checks and not (is_wanted and is_timed):
        return Cell(case=case.id, column=column, status="ok", notes=case.notes)
    if log.finished is None:
        message = "not measured yet"
    else:
        message = "the budget ended first" if log.finished.out_of_budget else "not needed for the answer"
    return Cell(case=case.id, column=column, status="skipped", message=message)


def _case_info(log: RunLog, settings: Settings, case: Case) -> CaseInfo:
    timing = log.timings.get(case.id) or Timing(case=case.id, kind=case.kind)
    rounds = [round_ for stage in log.stages for round_ in log.rounds[stage, case.id]]
    checks = [check for column in log.columns if (check := log.checks.get((case.id, column)))]
    return CaseInfo(
        id=case.id,
        kind=timing.kind,
        target=case.target,
        doc=case.doc,
        source=case.source,
        tags=case.tags,
        host=log.hosts.get(case.id, ""),
        threshold=as_percent(settings.threshold_for(case.id)),
        titles=timing.titles,
        steps=_steps(timing, checks, rounds),
        paired=all(round_.paired for round_ in rounds),
        written=tuple(sorted({name for check in checks for name in check.written})),
    )


def _steps(timing: Timing, checks: Sequence[Checked], rounds: Sequence[Round]) -> Steps | None:
    timed = [sample for round_ in rounds for sample in round_.samples.values() if sample.steps]
    counts = [each.steps for each in timed] or [each.steps for each in checks if each.steps]
    if not timing.steps or not counts:
        return None
    kind, _, name = timing.steps.boundary.partition(":")
    return Steps(
        boundary=_BOUNDARIES[kind].format(name),
        seen=min(counts),
        stopped=any(each.stopped for each in checks),
        warm_up=statistics.median_low(each.warm_up for each in timed) if timed else 0,
    )


def _noise(comparisons: Sequence[Comparison]) -> float | None:
    spreads = [
        statistics.stdev(math.log(max(ratio, 10**-_DIGITS)) for ratio in comparison.round_ratios)
        for comparison in comparisons
        if comparison.part in (TOTAL, STEP) and comparison.counts and comparison.rounds >= LOOKS[0]
    ]
    return statistics.median(spreads) if spreads else None

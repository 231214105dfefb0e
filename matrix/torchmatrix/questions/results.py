"""Derives results.json from a run's log, in one pass: comparisons, findings with their answers, and cells."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.analysis.cells import case_info, cell_of, with_sum
from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.records import MAIN, Round, Swept
from torchmatrix.model.results import Comparison, Results
from torchmatrix.model.run_log import RunLog
from torchmatrix.questions import memory, suites
from torchmatrix.questions.answering import ALL, find, pairs_of
from torchmatrix.questions.base import Finding, Pair, Unchecked
from torchmatrix.questions.comparisons import comparisons_of, noise_of
from torchmatrix.questions.late.findings import with_late_failure
from torchmatrix.questions.memory.comparing import changes_in_rounds
from torchmatrix.questions.suites import groups
from torchmatrix.questions.wording import as_answer
from torchmatrix.stats.sharding import share
from torchmatrix.store.upgrade import log_of

_CUT_SHORT = "The budget ended the run before everything was decided; --resume goes on from there."


def summarize(log: RunLog, settings: Settings, planned: Sequence[Column], device: str, job: str) -> Results:
    """Return the results. A search has the columns that were probed, and a sweep has its columns alone."""
    # Where the line that listed the cases is lost, the rounds still name them.
    named = [Case(id=name, file="", kind=timing.kind) for name, timing in log.timings.items()]
    cases = [] if job == "sweep" else share(log.cases, settings.shard) if log.cases else named
    columns = [
        log.columns.get(column.id) or ColumnInfo(id=column.id, spec=column.spec)
        for column in planned
        if column.id in log.columns or job != "bisect"
    ]
    ids, stages = [column.id for column in columns], log.stages if job == "bisect" else [MAIN]
    timed = [case for case in cases if not case.is_test]
    comparisons = tuple(comparisons_of(log, settings, timed, ids, is_search=job == "bisect"))
    pairs = [pair for case in cases for pair in _asked_pairs(log, settings, case, ids, job)]
    lists = _answers(pairs, comparisons)
    lists["groups"] = groups.joined(lists.get("groups", ()))
    pairs = [pair for pair in pairs if not pair.case.is_test]
    lists["memory"] = (*lists.get("memory", ()), *(each for pair in pairs for each in changes_in_rounds(pair)))
    # A baseline's figures are those of its first pair.
    figures = {(pair.case.id, side): each for pair in reversed(pairs) for side, each in memory.figures(pair)}
    cells = {
        column: {
            case.id: cell_of(
                log, stages, case, column, device != "cpu", settings.asks(TIME), figures.get((case.id, column))
            )
            for case in cases
        }
        for column in ids
    }
    for case, own in itertools.groupby(pairs, lambda pair: pair.case.id):
        of_case = list(own)
        for column in ids:
            cells[column][case] = with_late_failure(cells[column][case], of_case)
    every_round: Iterator[Round | Swept] = itertools.chain(*log.rounds.values(), *log.swept.values())
    return Results(
        columns=tuple(columns),
        cells=tuple(with_sum(cells[column][c.id], c, cells[column]) for c in cases for column in ids),
        comparisons=comparisons,
        cases=tuple(case_info(log, settings, case) for case in cases),
        warnings=(
            *log.notices,
            *(settings.idle_patterns([c.id for c in log.cases], [c.id for c in planned]) if log.cases else ()),
            *([_CUT_SHORT] if log.finished and log.finished.out_of_budget else []),
        ),
        complete=log.finished is not None,
        device=device,
        threshold=settings.threshold_percent,
        noise=noise_of(comparisons),
        measuring_s=math.fsum(round_.wall_s for round_ in every_round),
        **lists,
    )


def answered(results: Results) -> Results:
    """Return an earlier release's results with their answers. It asked only of time."""
    log, ids, pairs = log_of(results), [column.id for column in results.columns], []
    for info in results.cases:
        settings = Settings(threshold_percent=info.threshold, only=(TIME,) if results.job == "bisect" else ())
        pairs += _asked_pairs(log, settings, Case(id=info.id, file="", kind=info.kind), ids, results.job)
    return replace(results, **_answers(pairs, results.comparisons))


def _asked_pairs(log: RunLog, settings: Settings, case: Case, ids: Sequence[str], job: str) -> list[Pair]:
    if len(ids) < 2 or job in ("audit", "sweep"):
        return []
    return pairs_of(log, settings, case, [ids[0], ids[-1]] if job == "bisect" else ids)


def _answers(pairs: Sequence[Pair], comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """Return the answers, and all that their findings add to results.json, by the names of its lists."""
    timed: dict[tuple[str, str], list[Comparison]] = defaultdict(list)
    for each in (each for each in comparisons if each.against != "previous"):
        timed[each.case, each.column].append(each)
    lists: dict[str, dict[str, Any]] = defaultdict(dict)
    for question, pair in itertools.product(ALL.values(), pairs):
        if pair.case.is_test and not suites.applies(question.name, pair):
            continue
        found: Finding[Any] = Finding("unchecked", Unchecked("not asked"))
        if pair.settings.asks(question.name):
            found = find(question, pair, timed[pair.case.id, pair.column])
        for name, items in {**found.adds, "answers": [as_answer(question, pair, found)]}.items():
            lists[name] |= {repr(each): each for each in items}  # a baseline's rows come with each of its pairs
    return {name: tuple(items.values()) for name, items in lists.items()}

"""Describes what a job wants measured, and when that is enough."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchmatrix.analysis.assessment import Assessment
from torchmatrix.analysis.index import CHANGED
from torchmatrix.analysis.pair import Pair, matrix_pairs
from torchmatrix.config.settings import Settings
from torchmatrix.measure.asking import Asker
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import MAIN
from torchmatrix.model.run_log import RunLog


class StoppingRule:
    """Asks for the given pairs, each for as long as `is_open` says."""

    allowed_s = math.inf  # about the most that it spends on a mere doubt

    def __init__(self, pairs: Sequence[Pair] = (), is_open: Callable[[Pair], bool] = lambda _: False) -> None:
        self._pairs, self._is_open = pairs, is_open

    def pairs(self, case: Case, columns: Sequence[str]) -> list[Pair]:
        """Return what is compared among these columns, which are all that still run."""
        return [pair for pair in self._pairs if pair.case.id == case.id and set(pair.sides) <= set(columns)]

    def refresh(self) -> None:
        """Take note of the rounds that have arrived since the last call."""

    def is_open(self, pair: Pair, parts_too: bool) -> bool:
        """Return whether a pair needs rounds for the part that speaks for its case, or for the others too."""
        return self._is_open(pair)

    def may_share(self, pair: Pair, parts_too: bool) -> bool:
        """Return whether the next round may run in processes that other cases use too."""
        return False


class Stage(NamedTuple):
    """Rounds that are judged together. Nothing is carried over from another stage."""

    name: str
    cases: Sequence[Case]
    columns: Sequence[Column]
    rule: StoppingRule
    threshold_for: Callable[[str], float]
    asker: Asker | None = None
    is_timed: bool = True
    on_measured: Callable[[Case], None] = lambda case: None  # after its first runs, and after each round
    on_start: Callable[[Case, str, bool], None] = lambda case, column, fails: None  # as in `LookOrder`

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.id == name)


class AllVerdicts(StoppingRule):
    """Asks for a verdict on every part, for each column against the baseline and its neighbour."""

    def __init__(
        self,
        log: RunLog,
        settings: Settings,
        assessment: Assessment,
        cases: Sequence[Case],
        columns: Sequence[Column],
        totals_suffice: bool,
        allowed_s: float,
    ) -> None:
        self._log, self._settings, self._cases, self._ids = log, settings, cases, [column.id for column in columns]
        self._assessment, self._totals_suffice, self.allowed_s = assessment, totals_suffice, allowed_s

    def may_share(self, pair: Pair, parts_too: bool) -> bool:
        return self._assessment.may_share(pair, parts_too)

    def is_open(self, pair: Pair, parts_too: bool) -> bool:
        if self._totals_suffice and self._assessment.judgements(pair)[pair.main_part].verdict in CHANGED:
            return False
        return self._assessment.is_open(pair, self.allowed_s, parts_too)

    def pairs(self, case: Case, columns: Sequence[str]) -> list[Pair]:
        return matrix_pairs(self._log, self._settings, case, columns)

    def refresh(self) -> None:
        self._assessment.recount(
            [pair for case in self._cases for pair in self.pairs(case, self._log.alive(MAIN, case.id, self._ids))]
        )

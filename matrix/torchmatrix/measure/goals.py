"""When a stage has measured enough."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torchmatrix.config.settings import Settings
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.ledger import Ledger
from torchmatrix.model.records import MAIN
from torchmatrix.stats.assessment import Assessment, Pair, matrix_pairs


class Goal(Protocol):
    def pairs(self, columns: Sequence[str]) -> list[Pair]:
        """What is compared among these columns, which are all that still run."""

    def refresh(self) -> None:
        """New rounds have arrived."""

    def is_open(self, case: str, pair: Pair) -> bool: ...


class Stage(NamedTuple):
    """Rounds that are judged together. Nothing is carried over from another stage."""

    name: str
    cases: Sequence[Case]
    columns: Sequence[Column]
    goal: Goal


class Matrix:
    """A verdict on every part, for each column against the baseline and its neighbour."""

    def __init__(self, ledger: Ledger, settings: Settings, cases: Sequence[Case], columns: Sequence[Column]) -> None:
        self._ledger, self._cases, self._ids = ledger, cases, [column.id for column in columns]
        shards = settings.shard[1] if settings.shard else 1
        self._assessment = Assessment(ledger, MAIN, settings.threshold_for, shards)
        self.is_open = self._assessment.is_open

    def pairs(self, columns: Sequence[str]) -> list[Pair]:
        return matrix_pairs(columns)

    def refresh(self) -> None:
        self._assessment.recount(
            (case.id, pair) for case in self._cases for pair in self.pairs(self._ledger.alive(MAIN, case.id, self._ids))
        )


class Chosen:
    """Given pairs, each measured for as long as `is_open` says."""

    def __init__(self, pairs: Sequence[Pair], is_open: Callable[[str, Pair], bool]) -> None:
        self._pairs = pairs
        self.is_open = is_open

    def pairs(self, columns: Sequence[str]) -> list[Pair]:
        return [pair for pair in self._pairs if pair.base in columns and pair.column in columns]

    def refresh(self) -> None:
        pass

"""Indexes a run's records. Whatever is decided is decided from these, so a resumed run decides the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from torchmatrix.model.cases import Case
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.records import (
    Calls,
    Checked,
    Described,
    Ended,
    Finished,
    Gap,
    Host,
    Listed,
    Loaded,
    Notice,
    Observed,
    Record,
    Round,
    SweepStage,
    Swept,
    Timing,
)
from torchmatrix.model.results import TOTAL


class RunLog:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.cases: tuple[Case, ...] = ()
        self.columns: dict[str, ColumnInfo] = {}
        self.rounds: dict[tuple[str, str], list[Round]] = defaultdict(list)  # by stage and case
        self.ended: dict[tuple[str, str, str], Ended] = {}  # by stage, case and column
        self.checks: dict[tuple[str, str], Checked] = {}  # by case and column
        self.observed: dict[tuple[str, str, str, str], Any] = {}  # by question, case, base and column
        self.gaps: dict[tuple[str, str, str], list[Gap]] = defaultdict(list)  # by question, case and column
        self.timings: dict[str, Timing] = {}  # by case
        self.sources: dict[str, dict[str, str]] = defaultdict(dict)  # by case and file
        self.hosts: dict[str, str] = {}  # by case
        self.outcomes: Counter[str] = Counter()  # each column's samples and ended cells
        self.swept: dict[tuple[SweepStage, str, str, str], list[Swept]] = {}  # by stage, case, base and column
        self.calls: Calls | None = None
        self.notices: list[str] = []
        self.stages: list[str] = []
        self.finished: Finished | None = None
        self.has_only_times = False  # it was stored before there were other questions
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if isinstance(record, Round | Ended) and record.stage not in self.stages:
            self.stages.append(record.stage)
        match record:
            case Round():
                self.rounds[record.stage, record.case].append(record)
                self.outcomes.update(record.samples.keys())
                self.finished = None
            case Swept():
                self.swept.setdefault((record.stage, record.case, record.base, record.column), []).append(record)
                self.outcomes.update((record.base, record.column))
                self.finished = None
            case Calls():
                self.calls = record
            case Ended():
                self.ended[record.stage, record.case, record.column] = record
                self.outcomes[record.column] += 1
            case Checked():
                self.checks[record.case, record.column] = record
            case Observed():
                self.observed[record.question, record.case, record.base, record.column] = record.found
            case Gap():
                self.gaps[record.question, record.case, record.column].append(record)
            case Timing():
                self.timings[record.case] = record
            case Described():
                self.columns[record.column.id] = record.column
            case Listed():
                self.cases = record.cases
            case Loaded():
                self.sources[record.case] |= record.digests
            case Host():
                self.hosts |= dict.fromkeys(record.cases, record.name)
            case Notice() if record.text not in self.notices:
                self.notices.append(record.text)
            case Finished():
                self.finished = record

    def column_failed(self, column: str) -> bool:
        return column in self.columns and self.columns[column].status == "failed"

    def has_rounds(self, case: str) -> bool:
        return any(self.rounds[stage, case] for stage in self.stages)

    def main_part(self, case: str) -> str:
        return self.timings[case].main if case in self.timings else TOTAL

    def ending(self, case: str, column: str) -> Ended | None:
        """Return what ended a cell in any stage."""
        return next(filter(None, (self.ended.get((stage, case, column)) for stage in self.stages)), None)

    def alive(self, stage: str, case: str, columns: Iterable[str]) -> list[str]:
        return [c for c in columns if (stage, case, c) not in self.ended and not self.column_failed(c)]

    def rounds_of(self, stage: str, case: str, *columns: str) -> list[Round]:
        """Return the rounds in which all these columns took part."""
        return [round_ for round_ in self.rounds[stage, case] if all(c in round_.samples for c in columns)]

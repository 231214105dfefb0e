"""`torchmatrix.load`: a run for programs and notebooks."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import pandas as pd

from torchmatrix.loading import load_findings, run_folder
from torchmatrix.model.answers import Answer
from torchmatrix.model.records import Sample
from torchmatrix.model.results import Cell, Comparison
from torchmatrix.report.html.pages import fragment

_SAMPLE_FIELDS = ["stage", "case", "round", "parents", "column", "part", "index", "seconds"]


class Run:
    """`results`, `bisection`, `explanation`, `audit` and `sweep` mirror the JSON files; the frames are tidy."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = run_folder(Path(path).expanduser())
        self.path = self._folder.path
        self._findings = load_findings(self.path)
        self.results = self._findings.results
        self.bisection = self._findings.bisection
        self.explanation = self._findings.explanation
        self.audit = self._findings.audit
        self.sweep = self._findings.sweep

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each part of each case and pair of columns."""
        return _frame(self.results.comparisons, [f for f in Comparison.__struct_fields__ if f != "round_ratios"])

    @property
    def answers(self) -> pd.DataFrame:
        """A row for each question, case and column."""
        return _frame(self.results.answers, ["case", "base", "column", "question", "status", "summary", "accepted"])

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each case and column."""
        fields = [
            "case",
            "column",
            "status",
            "seconds",
            "first_s",
            "returned_s",
            "bound",
            "message",
            "file",
            "line",
            "step",
        ]
        return _frame(self.results.cells, fields)

    @property
    def samples(self) -> pd.DataFrame:
        """A row for each burst, step or timer reading; `index` counts them within their round."""
        rows = (
            (stage, case, number, round_.parents, column, part, index, seconds)
            for (stage, case), rounds in self._folder.run_log().rounds.items()
            for number, round_ in enumerate(rounds)
            for column, sample in round_.samples.items()
            for part, times_s in _readings(sample)
            for index, seconds in enumerate(times_s)
        )
        return pd.DataFrame(list(rows), columns=_SAMPLE_FIELDS)

    def __repr__(self) -> str:
        columns = ", ".join(column.id for column in self.results.columns)
        return f"<torchmatrix run {self._findings.name}: {len(self.results.cases)} cases on {columns}>"

    def _repr_html_(self) -> str:
        return fragment(self._findings)


def _frame(rows: Sequence[Answer | Cell | Comparison], fields: list[str]) -> pd.DataFrame:
    return pd.DataFrame([msgspec.structs.asdict(row) for row in rows], columns=fields)


def _readings(sample: Sample) -> Iterator[tuple[str, Sequence[float]]]:
    for name, part in sample.parts.items():
        yield name, part.steps_s[sample.warm_up if part.adds_up else 0 :] or part.seconds

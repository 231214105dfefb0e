"""Takes each cell through what comes before its first round: it is skipped, or run once untimed."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from torchmatrix.analysis.outputs import compare_leaves, compare_outputs
from torchmatrix.measure.advice import reason_to_skip
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import MODES, mode_of
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked


class Inspector:
    def __init__(self, log: OpenLog, stage: Stage) -> None:
        self._log, self._stage = log, stage

    def skip_unfit(self, case: Case, columns: Iterable[str], device_kind: str) -> None:
        """End the cells whose columns lack what the case requires."""
        for column in self._log.alive(self._stage.name, case.id, columns):
            with self._ending_cell(case, column):
                if reason := reason_to_skip(case, self._log.columns[column], device_kind):
                    raise CellEnded("skipped", reason)

    def inspect(self, workers: Workers, case: Case, columns: Sequence[str]) -> None:
        """Run the cells that have not run yet, and once more those whose output would be called different."""
        for column in self._log.alive(self._stage.name, case.id, columns):
            if (case.id, column) not in self._log.checks:
                with self._ending_cell(case, column):
                    self._first_run(workers, case, column)
        for first in self._doubted(case, columns):
            with self._ending_cell(case, first.column):
                second = mode_of(case, self._log.timings).inspect(workers, case, first.column).checked
                repeatable = compare_leaves(first.leaves, second.leaves)[0] != "different"
                self._log.record(replace(first, repeatable=repeatable))

    def _first_run(self, workers: Workers, case: Case, column: str) -> None:
        checked, kind = mode_of(case, self._log.timings).inspect(workers, case, column)
        if case.id not in self._log.timings:
            self._log.record(MODES[kind].timing(case))
        if kind != (settled := self._log.timings[case.id].kind):
            raise CellEnded("failed", f"the case is {kind} here, and {settled} in another column")
        self._log.record(checked)

    def _doubted(self, case: Case, columns: Sequence[str]) -> list[Checked]:
        checks = [check for column in self._log.columns if (check := self._log.checks.get((case.id, column)))]
        alive = self._log.alive(self._stage.name, case.id, columns)
        return [
            one
            for one in checks
            if one.repeatable is None
            and one.column in alive
            and any(compare_outputs(one, other, case.random)[0] == "different" for other in checks)
        ]

    @contextlib.contextmanager
    def _ending_cell(self, case: Case, column: str) -> Iterator[None]:
        try:
            yield
        except CellEnded as ended:
            self._log.end_cell(self._stage.name, case, self._stage.column(column), ended)

"""Takes each cell through what comes before its first round: it is skipped, or run once untimed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from torchmatrix.analysis.outputs import compare_outputs
from torchmatrix.measure.advice import reason_to_skip
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import MODES, mode_of
from torchmatrix.measure.pending import OpenCase
from torchmatrix.measure.sharing import keep_apart, sharing_for
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked


class Inspector:
    def __init__(self, log: OpenLog, stage: Stage, apart: bool) -> None:
        self._log, self._stage, self._apart = log, stage, apart

    def inspect(self, workers: Workers, cases: Sequence[OpenCase], report: Callable[[str], None]) -> None:
        """Run the cells that have not run yet, and once more, alone, those whose output would be called different."""
        for each in cases:
            # The newest column first: a program's steps are planned on it, where a cliff is most likely.
            for column in reversed(self._log.alive(self._stage.name, each.case.id, each.columns)):
                with self._ending_cell(each.case, column):
                    if reason := reason_to_skip(each.case, self._log.columns[column], workers.device.kind):
                        raise CellEnded("skipped", reason)
                    if (each.case.id, column) not in self._log.checks or each.case.id not in self._log.timings:
                        report(each.case.id)
                        self._first_run(workers, each.case, column, may_share=len(cases) > 1 and not self._apart)
        for each in cases:
            mode = mode_of(each.case, self._log.timings)
            for first in self._doubted(each.case, each.columns):
                with self._ending_cell(each.case, first.column):
                    self._log.record(mode.repeat(workers, each.case, first))

    def _first_run(self, workers: Workers, case: Case, column: str, may_share: bool) -> None:
        mode, timing, inspected, failed = mode_of(case, self._log.timings), self._log.timings.get(case.id), None, False
        if may_share and sharing_for(case, self._log) is Sharing.PROCESS:
            try:
                inspected = mode.inspect(workers, case, column, Sharing.PROCESS, timing)
            except CellEnded as ended:
                if ended.status == "skipped":
                    raise
                failed = True  # perhaps through another case's fault
        checked, kind, steps = inspected or mode.inspect(workers, case, column, Sharing.NOTHING, timing)
        if timing and kind != timing.kind:
            raise CellEnded("failed", f"the case is {kind} here, and {timing.kind} in another column")
        # A program that runs long in one column is stopped in all, unless rounds of the whole of it are stored.
        must_stop = steps and steps.stop_at and not self._log.has_rounds(case.id)
        if timing is None or (must_stop and steps != timing.steps):
            self._log.record(MODES[kind].timing(case, steps))
        if failed or case.id in workers.changers:
            keep_apart(case, self._log)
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

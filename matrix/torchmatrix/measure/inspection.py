"""Takes each cell through what comes before its first round: it is skipped, or run once and watched."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from torchmatrix.measure.advice import reason_to_skip
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.base import Looked, LookOrder
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.sharing import keep_apart, sharing_for
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case


class Inspector:
    def __init__(self, log: OpenLog, stage: Stage, group: Sequence[str], apart: bool) -> None:
        self._log, self._stage, self._group, self._apart = log, stage, group, apart
        self._asked: set[str] = set()

    def waiting(self) -> list[Case]:
        """Return the cases that have a column which has not run yet, or a question that is still to be asked."""
        return [case for case in self._stage.cases if self._unseen(case) or self._is_unasked(case)]

    def inspect(self, workers: Workers, report: Callable[[str], None]) -> None:
        """Run all first runs, the cases that can share a process together, and then ask the questions."""
        cases = sorted(self.waiting(), key=lambda case: sharing_for(case, self._log) is not Sharing.PROCESS)
        for case in cases:
            for column in self._unseen(case):
                if reason := reason_to_skip(case, self._log.columns[column], workers.device.kind):
                    self._end(case, column, CellEnded("skipped", reason))
            if columns := self._unseen(case):
                report(case.id)
                self._look(workers, case, columns, may_share=len(cases) > 1)
                if self._stage.is_timed:
                    self._stage.on_measured(case)
        workers.end_children()
        for case in filter(self._is_unasked, cases):
            assert self._stage.asker
            report(case.id)
            self._stage.asker.ask(workers, case, self._group)
            self._asked.add(case.id)

    def _unseen(self, case: Case) -> list[str]:
        asker, checks = self._stage.asker, self._log.checks
        return [
            column
            for column in self._log.alive(self._stage.name, case.id, self._group)
            if (check := checks.get((case.id, column))) is None
            or case.id not in self._log.timings
            or (asker and not asker.has_watched(check))
        ]

    def _is_unasked(self, case: Case) -> bool:
        asker = self._stage.asker
        return bool(asker and case.id not in self._asked and asker.unasked(case, self._group))

    def _look(self, workers: Workers, case: Case, columns: Sequence[str], may_share: bool) -> None:
        asker, mode = self._stage.asker, mode_of(case, self._log.timings)
        others = [check for name in self._log.columns if (check := self._log.checks.get((case.id, name)))]
        steps = next((check.steps for check in others if asker and check.stopped and check.watched), None)
        timing = self._log.timings.get(case.id)
        options = asker.options(case) if asker else {}
        is_brief = not self._stage.is_timed and not options.get("watch")
        order = LookOrder(workers, case, columns, Sharing.NOTHING, timing, options, steps, is_brief=is_brief)
        order = order._replace(on_start=partial(self._stage.on_start, case))
        sharing = Sharing.NOTHING if self._apart else sharing_for(case, self._log, may_share)
        if mode.runs_program or workers.shares(sharing):
            looked = mode.look(order._replace(sharing=sharing))
            # A callable may have failed through another case's fault, or for want of room beside another column.
            if mode.runs_program or all(each.status == "skipped" for each in looked.ended.values()):
                return self._keep(workers, case, looked)
            workers.changers.add(case.id)
        for column in columns:
            self._keep(
                workers, case, mode.look(order._replace(columns=[column], timing=self._log.timings.get(case.id)))
            )
        return None

    def _keep(self, workers: Workers, case: Case, looked: Looked) -> None:
        known, asker = self._log.timings.get(case.id), self._stage.asker
        # A program that runs long in one column is stopped in all, unless rounds of the whole of it are stored.
        if looked.timing and (
            known is None or (looked.timing.main != known.main and not self._log.has_rounds(case.id))
        ):
            self._log.record(looked.timing)
        if case.id in workers.changers and case.id in self._log.timings:
            keep_apart(case, self._log)
        for seen in looked.seen.values():
            watched = asker.digest(case, seen.reply, seen.stamps_s) if asker else {}
            self._log.record(replace(seen.checked, watched=watched))
        for column, ended in looked.ended.items():
            self._end(case, column, ended, looked.seen[column].checked.steps if column in looked.seen else 0)

    def _end(self, case: Case, column: str, ended: CellEnded, step: int = 0) -> None:
        self._log.end_cell(self._stage.name, case, self._stage.column(column), ended, step)

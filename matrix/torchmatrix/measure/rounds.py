"""Plays and records rounds, with fewer columns at a time where they cannot be alive together."""

import enum
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.measure.devices import disturbances
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.base import Played, RoundOrder
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pending import OpenCase
from torchmatrix.measure.sharing import keep_apart, sharing_for
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.children import shuffled
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Readings, Round, Sample
from torchmatrix.model.results import IMPORT
from torchmatrix.portable.messages import Task


class _Spacing(enum.Enum):
    TOGETHER = enum.auto()
    IN_PAIRS = enum.auto()
    APART = enum.auto()  # still an observation, since the order is random, but a noisier one


class Booking(NamedTuple):
    """A round that is to be played."""

    workers: Workers
    open_case: OpenCase
    shares_process: bool


class RoundPlayer:
    def __init__(self, log: OpenLog, stage: Stage, apart: bool) -> None:
        self._log, self._stage = log, stage
        self._spacing = {case.id: _Spacing.APART if case.alone or apart else _Spacing.TOGETHER for case in stage.cases}
        self._unprepared: set[str] = set()  # the cases that have failed beside other rounds' processes

    def may_share(self, open_case: OpenCase) -> bool:
        """Return whether a case's next round may run in processes that other cases use too."""
        case = open_case.case
        suits = sharing_for(case, self._log) is Sharing.PROCESS and self._spacing[case.id] is _Spacing.TOGETHER
        return suits and all(need.may_share for need in open_case.needs)

    def may_prepare(self, booking: Booking) -> bool:
        """Return whether a round's processes may set up side by side with those of other rounds."""
        case = booking.open_case.case
        if case.id in self._unprepared or self._spacing[case.id] is not _Spacing.TOGETHER:
            return False
        task, sharing = self._opening(booking)
        return task is not None and booking.workers.sets_up_at_once(task, sharing)

    def play_all(self, bookings: Sequence[Booking], start_s: float, before: Callable[[Case], None]) -> None:
        """Set up rounds of different generations side by side, and play them one after the other.

        `start_s` is a round's share of starting the parents. After a failure the rest is left for later.
        """
        began, are_prepared = time.monotonic(), len(bookings) > 1
        try:
            is_ready = not are_prepared or self._prepare(bookings)
            start_s += (time.monotonic() - began) / len(bookings)
            for booking in bookings if is_ready else ():
                before(booking.open_case.case)
                booking.workers.has_played = True
                if not self._play(booking, start_s, are_prepared):
                    break
                self._stage.on_measured(booking.open_case.case)
        finally:
            for booking in bookings:
                booking.workers.drop_prepared()

    def _opening(self, booking: Booking) -> tuple[Task | None, Sharing]:
        workers, open_case, shares_process = booking
        case, timings = open_case.case, self._log.timings
        task = mode_of(case, timings).opening(workers, open_case.columns, timings[case.id])
        return task, sharing_for(case, self._log, shares_process)

    def _prepare(self, bookings: Sequence[Booking]) -> bool:
        begun = []
        for booking in bookings:
            (task, sharing), (workers, open_case, _) = self._opening(booking), booking
            begun.append((open_case.case.id, workers.prepare(open_case.columns, task or {}, open_case.case, sharing)))
        for _, children in begun:
            children.start(dict)
        failed = {case for case, children in begun if children.ended}
        self._unprepared |= failed
        return not failed

    def _play(self, booking: Booking, start_s: float, is_prepared: bool) -> bool:
        """Play one round for each open pair of a case, and return whether all went as planned."""
        workers, open_case, shares_process = booking
        case, spacing = open_case.case, self._spacing[open_case.case.id]
        mode, sharing = mode_of(case, self._log.timings), sharing_for(case, self._log, shares_process)
        pairs = [need.columns for need in open_case.needs]
        for side in pairs if spacing is _Spacing.IN_PAIRS else [tuple(open_case.columns)]:
            columns = shuffled(self._log.alive(self._stage.name, case.id, side))
            if not columns or (len(columns) == 1 and len(side) > 1):
                continue
            began, played = time.monotonic(), Played({}, {})
            for together in [[column] for column in columns] if spacing is _Spacing.APART else [columns]:
                earlier = self._log.rounds[self._stage.name, case.id]
                threshold, timing = self._stage.threshold_for(case.id), self._log.timings[case.id]
                samples, ended, paired = mode.play(
                    RoundOrder(workers, case, together, earlier, sharing, threshold, timing, open_case.with_parts)
                )
                if ended and is_prepared:
                    self._unprepared.add(case.id)
                    return False
                if workers.shares(sharing) and (ended or (shares_process and case.id in workers.changers)):
                    keep_apart(case, self._log)  # its next round tells whether it fails by itself
                    return False
                if len(together) > 1 and any(map(mode.may_clash, ended.values())):
                    self._spread_out(case, len(together))
                    return False
                played = Played(played.samples | samples, played.ended | ended, paired and together == columns)
            self._keep(workers, case, played, start_s + time.monotonic() - began, shares_process)
        return True

    def _spread_out(self, case: Case, columns: int) -> None:
        self._spacing[case.id] = _Spacing.IN_PAIRS if columns > 2 else _Spacing.APART
        how = "two" if columns > 2 else "one"
        self._log.notice(f"{case.id} failed with {columns} columns alive at once, so it ran {how} at a time.")

    def _keep(self, workers: Workers, case: Case, played: Played, wall_s: float, shares_process: bool) -> None:
        mode, stage, samples = mode_of(case, self._log.timings), self._stage.name, played.samples
        for column, ended in played.ended.items():
            steps = ended.reply.get("steps_done") or len(ended.reply.get("steps_s", ()))
            self._log.end_cell(stage, case, self._stage.column(column), ended, steps)
        for notice in disturbances(workers.device, own_processes=1):
            self._log.notice(notice)
        # An import is one observation, however many rounds its parent serves.
        is_new = all(round_.parents != workers.id for round_ in self._log.rounds[stage, case.id])
        samples = {c: _with_import(one, workers.import_s.get(c) if is_new else None) for c, one in samples.items()}
        if samples:
            where = {"stage": stage, "case": case.id, "parents": workers.id}
            self._log.record(
                Round(
                    kind=mode.kind, samples=samples, wall_s=wall_s, shared=shares_process, paired=played.paired, **where
                )
            )


def _with_import(sample: Sample, torch_s: float | None) -> Sample:
    """Add the parent's import of torch to a program's own imports, or drop those where that was not timed."""
    parts = {name: part for name, part in sample.parts.items() if name != IMPORT}
    if IMPORT in sample.parts and torch_s is not None:
        parts[IMPORT] = Readings(seconds=(torch_s + sample.parts[IMPORT].seconds[0],))
    return replace(sample, parts=parts)

"""Spends rounds on a group's undecided pairs, renewing the parents as it goes."""

import time
from collections.abc import Collection, Mapping
from statistics import fmean, median
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from torchmatrix.measure import inspection
from torchmatrix.measure.advice import reason_to_skip
from torchmatrix.measure.crew import Crew, Seat
from torchmatrix.measure.goals import Stage
from torchmatrix.measure.rounds import Played, play_apart, play_together
from torchmatrix.measure.turns import shuffled
from torchmatrix.measure.workers import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN, Round
from torchmatrix.stats.interval import FEWEST_ROUNDS
from torchmatrix.stats.verdict import LOOKS, next_look

if TYPE_CHECKING:
    from torchmatrix.measure.session import Session

# Children share their parents' bias, so the first look rests on three generations, and each later one adds two.
_FIRST_GENERATIONS, _LATER_GENERATIONS = 3, 2
# Once few cases are left, starting parents is the main cost, and rounds grow by up to this factor to match it.
_MOST_EFFORT = 6
# Where a sweep over the cases takes this many times the parents' start, each sweep gets new parents.
_CHEAP_START = 4
_TOGETHER, _IN_PAIRS, _APART = range(3)


class Want(NamedTuple):
    case: Case
    sides: list[tuple[str, ...]]  # the open pairs, or the one column that has no partner
    done: int
    until: int  # the next look: a confirmation must not share parents with the rounds that it confirms

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for side in self.sides for column in side))


def _rounds_a_generation(done: int) -> int:
    passed = max((look for look in LOOKS if look <= done), default=0)
    ahead = (next_look(done) or done) - passed
    return max(1, ahead // (_LATER_GENERATIONS if passed else _FIRST_GENERATIONS))


class Scheduler:
    def __init__(self, session: "Session", stage: Stage, group: Collection[str]) -> None:
        self._session, self._stage, self._group = session, stage, group
        self._ledger = session.ledger
        self._spacing = {case.id: _APART if case.alone else _TOGETHER for case in stage.cases}
        self._began: float | None = None
        self._round_s: dict[str, float] = {}
        self._plain_round_s: dict[str, float] = {}
        self._effort = 1.0

    def wants(self) -> list[Want]:
        self._stage.goal.refresh()
        return [want for case in self._stage.cases if (want := self._want(case))]

    def generation(self, wants: list[Want], seats: Mapping[str, Seat]) -> None:
        began = time.monotonic()
        columns = dict.fromkeys(column for want in wants for column in want.columns)
        time_imports = self._stage.name == MAIN and any(want.case.kind == "script" for want in wants)
        self._report(wants, "starting workers")
        with self._session.crew([seats[column] for column in columns], time_imports) as crew:
            start_s = time.monotonic() - began
            for want in wants:
                self._skip_unfit(crew, want)
            done = min(want.done for want in wants)
            sweeps = _rounds_a_generation(done)
            plain_s = sweeps * sum(self._plain_round_s.get(want.case.id, start_s) for want in wants)
            self._effort = 1 if done < LOOKS[0] else min(_MOST_EFFORT, max(1 + (done >= LOOKS[1]), start_s / plain_s))
            share_s = start_s / sweeps / len(wants)
            for sweep in range(sweeps):
                for index, want in enumerate(wants):
                    if want.done < want.until:
                        self._report(wants, want.case.id)
                        self._prepare(crew, want)
                        self._play(crew, want, share_s, with_import=sweep == 0)
                        wants[index] = want._replace(done=want.done + 1)
                if time.monotonic() - began > (1 + _CHEAP_START) * start_s:
                    break

    def _want(self, case: Case) -> Want | None:
        stage = self._stage
        alive = self._ledger.alive(stage.name, case.id, [column.id for column in stage.columns])
        here = [column for column in alive if column in self._group]
        pairs = [pair for pair in stage.goal.pairs(alive) if pair.base in here and pair.column in here]
        if not any(pair.against != "previous" for pair in pairs):
            # The case's baseline lies in another group, so neighbours are all that can be compared here.
            pairs = [pair._replace(against="both") for pair in pairs]
        sides: list[tuple[str, ...]] = [pair[:2] for pair in pairs if stage.goal.is_open(case.id, pair)]
        counts = {side: len(self._ledger.shared(stage.name, case.id, *side)) for side in sides}
        looks = {side: look for side, count in counts.items() if (look := next_look(count))}
        if looks:
            nearest = min(looks, key=lambda side: looks[side] - counts[side])
            return Want(case, list(looks), counts[nearest], looks[nearest])
        if len(here) == 1 and (stage.name == MAIN or len(stage.columns) == 1):
            done = len(self._ledger.shared(stage.name, case.id, *here))
            return Want(case, [tuple(here)], done, FEWEST_ROUNDS) if done < FEWEST_ROUNDS else None
        return None

    def _skip_unfit(self, crew: Crew, want: Want) -> None:
        for column in self._alive(want.case, want.columns):
            if reason := reason_to_skip(want.case, self._ledger.columns[column], crew.device.kind):
                self._session.end_cell(self._stage.name, want.case, crew.columns[column], CellEnded("skipped", reason))

    def _prepare(self, crew: Crew, want: Want) -> None:
        case, session = want.case, self._session
        for column in self._alive(case, want.columns):
            try:
                if (case.id, column) not in self._ledger.checks:
                    session.record(inspection.check(crew, case, column))
            except CellEnded as ended:
                session.end_cell(self._stage.name, case, crew.columns[column], ended)
        checks = [check for (checked, _), check in self._ledger.checks.items() if checked == case.id]
        for check in inspection.doubted(case, checks) if want.done < LOOKS[0] else ():
            if check.column in self._alive(case, want.columns):
                try:
                    session.record(inspection.recheck(crew, case, check))
                except CellEnded as ended:
                    session.end_cell(self._stage.name, case, crew.columns[check.column], ended)

    def _play(self, crew: Crew, want: Want, share_s: float, with_import: bool) -> None:
        case, spacing = want.case, self._spacing[want.case.id]
        began = time.monotonic()
        for side in want.sides if spacing == _IN_PAIRS else [tuple(want.columns)]:
            columns = self._alive(case, side)
            if not columns or (len(columns) == 1 and len(side) > 1):
                continue
            round_began = time.monotonic()
            play = play_apart if spacing == _APART else play_together
            played = play(crew, case, shuffled(columns), self._known_s(case, columns), self._effort)
            if spacing != _APART and len(columns) > 1 and played.was_crowded():
                self._spread_out(case, len(columns))
                return
            self._keep(crew, case, played, share_s + time.monotonic() - round_began, with_import)
        self._round_s[case.id] = share_s + time.monotonic() - began
        if self._effort == 1:
            self._plain_round_s[case.id] = time.monotonic() - began

    def _spread_out(self, case: Case, columns: int) -> None:
        self._spacing[case.id] = _IN_PAIRS if columns > 2 else _APART
        how = "two" if columns > 2 else "one"
        self._session.notice(f"{case.id} failed with {columns} columns alive at once, so it ran {how} at a time.")

    def _keep(self, crew: Crew, case: Case, played: Played, wall_s: float, with_import: bool) -> None:
        for column, ended in played.ended.items():
            self._session.end_cell(self._stage.name, case, crew.columns[column], ended)
        for notice in played.notices:
            self._session.notice(notice)
        samples = played.samples
        if with_import and played.kind == "script":
            samples = {c: replace(sample, import_s=crew.import_s.get(c)) for c, sample in samples.items()}
        if samples:
            where = {"stage": self._stage.name, "case": case.id, "parents": crew.id}
            self._session.record(Round(kind=played.kind, samples=samples, wall_s=wall_s, **where))

    def _alive(self, case: Case, columns: list[str] | tuple[str, ...]) -> list[str]:
        return self._ledger.alive(self._stage.name, case.id, columns)

    def _known_s(self, case: Case, columns: list[str]) -> dict[str, float]:
        """From each column's first rounds, so that the loop count stays as it was calibrated."""
        early = {c: self._ledger.shared(self._stage.name, case.id, c)[:FEWEST_ROUNDS] for c in columns}
        return {c: min(median(r.samples[c].seconds) for r in rounds) for c, rounds in early.items() if rounds}

    def _report(self, wants: list[Want], doing: str) -> None:
        """Counts on a second look for every case: most need it, to be confirmed or to be called the same."""
        usual_s = fmean(self._round_s.values()) if self._round_s else None
        left_s = usual_s and sum(
            (max(want.until, LOOKS[1]) - want.done) * self._round_s.get(want.case.id, usual_s) for want in wants
        )
        self._began = self._began or time.monotonic()
        self._session.progress.update(doing, time.monotonic() - self._began, left_s)

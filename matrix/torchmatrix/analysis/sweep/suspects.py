"""Follows each suspect of a sweep from the screen to a finding, and on to its fix."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from torchmatrix.model.cases import Case
from torchmatrix.model.records import SweepStage, Swept
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.sweep import FindingKind, SweepFinding
from torchmatrix.stats import suspects as rules
from torchmatrix.stats.verdict import LOOKS, Observation, early_rounds

_REPEATS = 2  # new processes that must show the same error, or the same change in a result


class Wanted(NamedTuple):
    """A round that is still to be played."""

    stage: SweepStage
    case: Case
    base: str
    column: str
    check: bool = False  # of the outputs
    among: int = 0
    to_come: int = 1  # about how many rounds

    @property
    def pair(self) -> tuple[str, str]:
        return self.base, self.column


class Suspect(NamedTuple):
    case: Case
    kind: FindingKind
    screen: Swept
    among: int


class Standing(NamedTuple):
    finding: SweepFinding | None = None
    wanted: Sequence[Wanted] = ()
    undecided: bool = False


def observations(rounds: Sequence[Swept]) -> tuple[Observation, ...]:
    return tuple(Observation(each.parents, each.change, each.change) for each in rounds if each.base_s)


class Suspects:
    def __init__(
        self, log: RunLog, columns: Sequence[str], threshold_for: Callable[[str], float], shards: int = 1
    ) -> None:
        self._log, self._threshold_for, self._shards = log, threshold_for, shards
        self.columns = [column for column in columns if not log.column_failed(column)]
        self.pairs = list(itertools.pairwise(self.columns))

    def screen(self, case: Case, base: str, column: str) -> Swept | None:
        return next(iter(self._rounds("screen", case, base, column)), None)

    def of_pair(self, cases: Sequence[Case], base: str, column: str) -> list[Suspect]:
        """Return a pair's suspects. Each pair, shard and stretch of the screen gets its share of the error rate."""
        screens = [(case, screen) for case in cases if (screen := self.screen(case, base, column))]
        found = [(case, kind, screen) for case, screen in screens for kind in self._suspicions(screen)]
        shares = len(self.pairs) * self._shards * len(cases) / max(1, len(screens))
        among = math.ceil(shares * sum(kind == "slower" for _, kind, _ in found))
        return [Suspect(*each, among) for each in found]

    def standing(self, suspect: Suspect) -> Standing:
        """Return what is known of a suspect. A finding may still want rounds, for its fix."""
        found = self._slower(suspect) if suspect.kind == "slower" else self._repeated(suspect)
        return self._with_fix(suspect, found.finding) if found.finding else found

    def _suspicions(self, screen: Swept) -> Iterator[FindingKind]:
        if screen.change >= self._threshold_for(screen.case) and not screen.unlike:
            yield "slower"
        if screen.difference:
            yield "result"
        if screen.error and not screen.base_error and (screen.crashed or not self._is_older(screen)):
            yield "fails"

    def _is_older(self, screen: Swept) -> bool:
        """Return whether the later column has the older release, which merely lacks things."""
        try:
            return Version(self._log.columns[screen.column].torch) < Version(self._log.columns[screen.base].torch)
        except (InvalidVersion, KeyError):
            return False

    def _slower(self, suspect: Suspect) -> Standing:
        case, _, screen, among = suspect
        pair, threshold = (screen.base, screen.column), self._threshold_for(case.id)
        rounds = self._rounds("confirm", case, *pair)
        among = rounds[-1].among if rounds else among  # as its own shard counted
        found = rules.confirmed(observations(rounds), threshold, among)
        if found == "open" and len(rounds) < rules.MOST_ROUNDS and len(rounds) - len(observations(rounds)) < _REPEATS:
            to_come = max(1, early_rounds(among) - len(rounds)) + _REPEATS
            return Standing(wanted=[Wanted("confirm", case, *pair, among=among, to_come=to_come)], undecided=True)
        if isinstance(found, str):
            return Standing(undecided=found == "open")
        shows = rules.shows_alone([each.change for each in self._rounds("alone", case, *pair)], threshold)
        if shows is None:
            return Standing(wanted=[Wanted("alone", case, *pair, check=True, to_come=_REPEATS)], undecided=True)
        ratio, low, high = (end and round(end, 3) for end in found.ratios())
        base_s = float(f"{median(each.base_s for each in rounds if each.base_s):.3g}")
        return Standing(replace(_finding(suspect), ratio=ratio, low=low, high=high, base_s=base_s) if shows else None)

    def _repeated(self, suspect: Suspect) -> Standing:
        """Judge an error or a changed result, which needs no statistics: it repeats exactly, or it is no finding."""
        case, kind, screen, _ = suspect
        rounds = self._rounds("alone", case, screen.base, screen.column)[:_REPEATS]
        shown = [each.difference if kind == "result" else "" if each.base_error else each.error for each in rounds]
        if not all(shown) or (kind == "result" and len(set(shown)) > 1):
            return Standing()
        if len(rounds) < _REPEATS:
            return Standing(wanted=[Wanted("alone", case, screen.base, screen.column, check=True)], undecided=True)
        return Standing(replace(_finding(suspect), note=str(shown[0])))

    def _with_fix(self, suspect: Suspect, finding: SweepFinding) -> Standing:
        """Try all candidates side by side, since each round costs a generation of parents."""
        wanted: list[Wanted] = []
        most = rules.most_left(math.log(finding.ratio or 1), rules.SHOWS * self._threshold_for(finding.case))
        for column in self._maybe_fixed(suspect, finding, most):
            rounds = self._rounds("later", suspect.case, finding.good, column)
            if not all(each.base_s for each in rounds):
                continue
            if suspect.kind == "slower":
                gone = rules.is_gone(observations(rounds), most)
            else:
                gone = (suspect.kind == "fails" or not rounds[0].difference) if rounds else None
            if gone is None and len(rounds) < LOOKS[0]:
                wanted.append(Wanted("later", suspect.case, finding.good, column, check=suspect.kind == "result"))
            elif gone:
                return Standing(replace(finding, fixed_in=column), wanted)
        return Standing(finding, wanted)

    def _maybe_fixed(self, suspect: Suspect, finding: SweepFinding, most: float) -> Iterator[str]:
        """Yield the later columns in which the screen saw something that may be the fix."""
        level = math.log(finding.ratio or 1)
        for pair in self.pairs[self.columns.index(finding.bad) :]:
            screen = self.screen(suspect.case, *pair)
            if screen is None or screen.error:
                continue
            level += screen.change
            got_faster = screen.change < -most / 2 and level < 2 * most
            if {"slower": got_faster, "result": screen.difference, "fails": screen.base_error}[suspect.kind]:
                yield pair[1]

    def _rounds(self, stage: SweepStage, case: Case, base: str, column: str) -> list[Swept]:
        return self._log.swept.get((stage, case.id, base, column), [])


def _finding(suspect: Suspect) -> SweepFinding:
    case, kind, screen, _ = suspect
    set_up, statement = case.args
    return SweepFinding(
        case=case.id,
        operator=case.function,
        good=screen.base,
        bad=screen.column,
        kind=kind,
        set_up=set_up,
        statement=statement,
    )

"""Finds what a stage still needs measured, and in which order that decides most."""

import math
from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.analysis import series
from torchmatrix.analysis.pair import Pair
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.stages import Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.model.results import IMPORT
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.interval import FEWEST_ROUNDS, parents_share
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, SUSPICIOUS, Observation, judge, looks_large, next_look

# Children share their parents' bias. So the first look rests on three generations, and each later one on two more,
# or on three where parents cause this share of the noise, which more rounds cannot lower.
_PARENTS_DOMINATE = 0.6
_LATEST = 3  # rounds that tell what the next will cost


class Need(NamedTuple):
    """What one pair needs, or one column that has no partner."""

    columns: tuple[str, ...]
    done: int
    batch: int  # the most rounds that one generation may add
    ahead: int  # and that all may add together, before the pair is judged again
    expected: int  # about how many rounds are still to come
    size: float  # of a change that every round has shown, on the log scale
    may_share: bool
    is_large: bool = False  # every round so far shows a large change, so only new parents add to the proof


class OpenCase(NamedTuple):
    """A case that needs more rounds."""

    case: Case
    needs: list[Need]
    round_s: float | None
    with_parts: bool
    needs_imports: bool

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for need in self.needs for column in need.columns))

    @property
    def needs_new_parents(self) -> bool:
        return all(need.is_large for need in self.needs)

    @property
    def batch(self) -> int:
        return min(need.batch for need in self.needs)

    @property
    def ahead(self) -> int:
        return min(need.ahead for need in self.needs)

    @property
    def seconds(self) -> float | None:
        """About how long deciding it will take; None before each pair's first round."""
        is_known = self.round_s is not None and all(need.done for need in self.needs)
        return (self.round_s or 0) * max(need.expected for need in self.needs) if is_known else None

    @property
    def generations(self) -> int:
        rounds = max(need.expected for need in self.needs)
        return math.ceil(rounds / (1 if self.needs_new_parents else max(2, self.batch)))


def open_cases(stage: Stage, group: Collection[str], log: RunLog) -> list[OpenCase]:
    """Return the undecided cases of a group of columns: large changes first, and then the quickest to decide.

    While any total is open, no case is listed for its other parts alone.
    """
    stage.rule.refresh()
    for parts_too in (False, True):
        cases = ((case, _needs(stage, group, log, case, parts_too)) for case in stage.cases)
        if found := [_open_case(stage, log, case, needs, parts_too) for case, needs in cases if needs]:
            return sorted(found, key=lambda each: (-max(need.size for need in each.needs), each.seconds or 0))
    return []


def _open_case(stage: Stage, log: RunLog, case: Case, needs: list[Need], parts_too: bool) -> OpenCase:
    rounds = log.rounds[stage.name, case.id]
    round_s = median(each.wall_s for each in rounds[-_LATEST:]) if rounds else None
    # Phases are timed along the way where all the time that they need will be spent in any case.
    with_parts = parts_too or not rounds or math.isfinite(stage.rule.allowed_s)
    imports = len(series.readings(rounds, IMPORT, needs[0].columns[-1]))
    needs_imports = mode_of(case, log.timings).times_imports and (parts_too or not imports)
    return OpenCase(case, needs, round_s, with_parts, needs_imports)


def _needs(stage: Stage, group: Collection[str], log: RunLog, case: Case, parts_too: bool) -> list[Need]:
    planned = [column.id for column in stage.columns]
    alive = log.alive(stage.name, case.id, planned)
    here = [column for column in alive if column in group]
    pairs = [pair for pair in stage.rule.pairs(case, alive) if pair.base in here and pair.column in here]
    if not any(pair.against != "previous" for pair in pairs):
        # The case's baseline lies in another group, so neighbours are all that can be compared here.
        pairs = [pair._replace(against="both") for pair in pairs]
    # A column is timed alone where the others merely lack the case. Where they have failed, that is the answer.
    ended = [log.ended.get((stage.name, case.id, column)) for column in planned if column not in alive]
    is_alone = len(planned) == 1 or (stage.name == MAIN and all(each and each.status == "skipped" for each in ended))
    if len(here) == 1 and is_alone and stage.is_timed:
        done = len(log.rounds_of(stage.name, case.id, *here))
        left = FEWEST_ROUNDS - done
        return [Need(tuple(here), done, left, left, left, 0.0, False)] if left > 0 else []
    open_pairs = [pair for pair in pairs if stage.is_timed and stage.rule.is_open(pair, parts_too)]
    return [need for pair in open_pairs if (need := _need(stage, pair, parts_too))]


def _need(stage: Stage, pair: Pair, parts_too: bool) -> Need | None:
    rounds, threshold = pair.rounds, stage.threshold_for(pair.case.id)
    done, look = len(rounds), next_look(len(rounds))
    if look is None:
        return None
    seen = pair.observations()
    is_large = done < LOOKS[1] and looks_large(seen, max(threshold, SUSPICIOUS))
    if parts_too and all(each.shared for each in rounds):
        batch = expected = 1  # its round alone
    elif is_large:
        batch, expected = 1, max(1, EARLY_ROUNDS + 1 - done)
    else:
        # A confirmation must not share parents with the rounds that it confirms, so a batch ends at the look.
        batch = min(look - done, _rounds_a_generation(seen, look))
        # Before the first look every interval is wide, and its forecast would put the case off for good.
        more = judge(seen, threshold).more_rounds if done >= LOOKS[0] else 1
        expected = (next_look(done + more - 1) or LOOKS[-1]) - done
        if rounds and expected * rounds[-1].wall_s > stage.rule.allowed_s:
            expected = look - done  # it will be given up there
    size = abs(median(observation.overall for observation in seen)) if is_large else 0.0
    ahead, may_share = min(look - done, max(batch, expected)), stage.rule.may_share(pair, parts_too)
    return Need(pair.sides, done, batch, ahead, max(1, expected), size, may_share, is_large)


def _rounds_a_generation(seen: Sequence[Observation], look: int) -> int:
    """Return the share of the way to a look that one generation may go. Starting one costs as much as many rounds."""
    way = look - max((each for each in LOOKS if each < look), default=0)
    share = parents_share([each.typical for each in seen], [each.parents for each in seen])
    return math.ceil(way / (3 if look == LOOKS[0] or share > _PARENTS_DOMINATE else 2))

"""Finds what a stage still needs measured."""

from collections.abc import Collection
from typing import NamedTuple

from torchmatrix.measure.stages import Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.interval import FEWEST_ROUNDS
from torchmatrix.stats.verdict import next_look


class OpenCase(NamedTuple):
    """A case that needs more rounds."""

    case: Case
    sides: list[tuple[str, ...]]  # the open pairs, or the one column that has no partner
    done: int
    until: int  # the next look: a confirmation must not share parents with the rounds that it confirms

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for side in self.sides for column in side))


def open_cases(stage: Stage, group: Collection[str], log: RunLog) -> list[OpenCase]:
    """Return the cases that are still undecided among a group of columns."""
    stage.rule.refresh()
    return [found for case in stage.cases if (found := _open_case(stage, group, log, case))]


def _open_case(stage: Stage, group: Collection[str], log: RunLog, case: Case) -> OpenCase | None:
    alive = log.alive(stage.name, case.id, [column.id for column in stage.columns])
    here = [column for column in alive if column in group]
    pairs = [pair for pair in stage.rule.pairs(alive) if pair.base in here and pair.column in here]
    if not any(pair.against != "previous" for pair in pairs):
        # The case's baseline lies in another group, so neighbours are all that can be compared here.
        pairs = [pair._replace(against="both") for pair in pairs]
    sides: list[tuple[str, ...]] = [pair[:2] for pair in pairs if stage.rule.is_open(case.id, pair)]
    counts = {side: len(log.shared(stage.name, case.id, *side)) for side in sides}
    looks = {side: look for side, count in counts.items() if (look := next_look(count))}
    if looks:
        nearest = min(looks, key=lambda side: looks[side] - counts[side])
        return OpenCase(case, list(looks), counts[nearest], looks[nearest])
    if len(here) == 1 and (stage.name == MAIN or len(stage.columns) == 1):
        done = len(log.shared(stage.name, case.id, *here))
        return OpenCase(case, [tuple(here)], done, FEWEST_ROUNDS) if done < FEWEST_ROUNDS else None
    return None

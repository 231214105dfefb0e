"""Finds what a stage still needs measured, the largest suspected change first."""

from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import SUSPICIOUS, Pair
from torchmatrix.measure.stages import Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.interval import FEWEST_ROUNDS, parents_share
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Observation, judge, looks_large, next_look

# Children share their parents' bias, so the first look rests on three generations.
_FEWEST_A_GENERATION = LOOKS[0] // 3
# Later, a generation serves more rounds unless parents cause this share of the noise, which more rounds cannot lower.
_PARENTS_DOMINATE = 0.4


class Need(NamedTuple):
    """What one pair needs, or one column that has no partner."""

    columns: tuple[str, ...]
    done: int
    batch: int  # the most rounds that one generation may add
    expected: int  # about how many rounds are still to come
    size: float  # of the suspected change, on the log scale
    may_share: bool
    is_large: bool = False  # every round so far shows a large change, so only new parents add to the proof


class OpenCase(NamedTuple):
    """A case that needs more rounds."""

    case: Case
    needs: list[Need]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for need in self.needs for column in need.columns))

    @property
    def is_unseen(self) -> bool:
        return not all(need.done for need in self.needs)

    @property
    def needs_new_parents(self) -> bool:
        return all(need.is_large for need in self.needs)

    @property
    def batch(self) -> int:
        return min(need.batch for need in self.needs)

    @property
    def expected(self) -> int:
        return max(need.expected for need in self.needs)


def open_cases(stage: Stage, group: Collection[str], log: RunLog) -> list[OpenCase]:
    """Return the cases that are still undecided among a group of columns: unseen ones, then by suspected change."""
    stage.rule.refresh()
    found = [OpenCase(case, needs) for case in stage.cases if (needs := _needs(stage, group, log, case.id))]
    return sorted(found, key=lambda each: (not each.is_unseen, -max(need.size for need in each.needs)))


def _needs(stage: Stage, group: Collection[str], log: RunLog, case: str) -> list[Need]:
    alive = log.alive(stage.name, case, [column.id for column in stage.columns])
    here = [column for column in alive if column in group]
    pairs = [pair for pair in stage.rule.pairs(alive) if pair.base in here and pair.column in here]
    if not any(pair.against != "previous" for pair in pairs):
        # The case's baseline lies in another group, so neighbours are all that can be compared here.
        pairs = [pair._replace(against="both") for pair in pairs]
    if len(here) == 1 and (stage.name == MAIN or len(stage.columns) == 1):
        done = len(log.shared(stage.name, case, *here))
        left = FEWEST_ROUNDS - done
        return [Need(tuple(here), done, left, left, 0.0, False)] if left > 0 else []
    return [need for pair in pairs if stage.rule.is_open(case, pair) and (need := _need(stage, log, case, pair))]


def _need(stage: Stage, log: RunLog, case: str, pair: Pair) -> Need | None:
    rounds, threshold = log.shared(stage.name, case, *pair[:2]), stage.threshold_for(case)
    done, look = len(rounds), next_look(len(rounds))
    if look is None:
        return None
    seen = series.observe_part(rounds, log.main_part(case), *pair[:2])
    is_large = done < LOOKS[1] and looks_large(seen, max(threshold, SUSPICIOUS))
    if is_large:
        batch, expected = 1, max(1, EARLY_ROUNDS + 1 - done)
    else:
        # A confirmation must not share parents with the rounds that it confirms, so a batch ends at the look.
        batch = min(look - done, _rounds_a_generation(seen))
        expected = (next_look(done + judge(seen, threshold).more_rounds - 1) or LOOKS[-1]) - done
        if rounds and expected * rounds[-1].wall_s > stage.rule.allowed_s:
            expected = look - done  # it will be given up there
    size = abs(median(observation.typical for observation in seen)) if seen else 0.0
    return Need(pair[:2], done, batch, max(1, expected), size, stage.rule.may_share(case, pair), is_large)


def _rounds_a_generation(seen: Sequence[Observation]) -> int:
    share = parents_share([each.typical for each in seen], [each.parents for each in seen])
    if len(seen) < LOOKS[0] or share > _PARENTS_DOMINATE:
        return _FEWEST_A_GENERATION
    return 3 if len(seen) < LOOKS[2] else 4 if len(seen) < LOOKS[4] else 8

"""Judges every part of every pair in one stage, with the correction for their number."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median

from torchmatrix.analysis import likeness, series
from torchmatrix.analysis.pair import Pair
from torchmatrix.model.answers import TIME
from torchmatrix.model.results import STARTUP_PARTS, STEP, TOTAL
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.effort import is_worth_more, rules_out_a_slowdown
from torchmatrix.stats.verdict import LOOKS, SUSPICIOUS, Judgement, Observation, Series, correction, judge, looks_large

# A start-up cost that changed by less than this is not worth rounds of its own.
_NOTABLE_STARTUP_S = 0.01
_SUSPICIOUS_STARTUP = as_threshold(30)  # a single reading a round is far noisier
_PARTS_SHARE = 0.5  # of the time that a doubt may cost
# Once its total is decided, a case that has taken this many times that is over, flagged parts or not.
_FOR_ALL_PARTS = 1.5


class Assessment:
    def __init__(self, shards: int = 1, must_rule_out: bool = False, shares_first: bool = False) -> None:
        self._shards = shards  # a shard assumes that the others flag as many as it does
        self._must_rule_out = must_rule_out  # a gate waits for the answer
        self._shares_first = shares_first  # processes are costly, so a round alone waits until the totals are decided
        self._pairs = 1
        self._flagged: Counter[bool] = Counter()  # start-up parts are a family of their own
        self._observed: dict[tuple[str, str, str], tuple[object, dict[str, tuple[Observation, ...]]]] = {}

    def recount(self, pairs: Sequence[Pair]) -> None:
        """Work out the corrections for these comparisons, which are all that the stage makes."""
        self._pairs = max(1, len(pairs)) * self._shards
        families: dict[bool, list[Series]] = {False: [], True: []}
        for pair in pairs:
            for part, observations in self._observations(pair).items():
                families[part in STARTUP_PARTS].append((observations, pair.threshold))
        self._flagged = Counter({key: correction(each, self._shards, self._pairs) for key, each in families.items()})

    def judgements(self, pair: Pair) -> dict[str, Judgement]:
        if pair.rounds and (gaps := pair.gaps(TIME)):
            note = f"There is no verdict without {gaps[0].name}."
            return dict.fromkeys(self._observations(pair), Judgement("inconclusive", note=note))
        return {
            part: judge(observations, pair.threshold, self._flagged[part in STARTUP_PARTS], self._pairs)
            if observations or not pair.rounds
            else Judgement("inconclusive", note=_unlike(likeness.difference(pair.rounds, *pair.sides)))
            for part, observations in self._observations(pair).items()
        }

    def aside(self, pair: Pair) -> set[str]:
        """Return the parts that are shown while another speaks for the case."""
        seen = {part: each for part, each in self._observations(pair).items() if part not in STARTUP_PARTS}
        if (timing := pair.log.timings.get(pair.case.id)) and timing.beside is not None:
            return seen.keys() - {timing.main, *timing.beside}
        return {part for part, each in seen.items() if not each} if any(seen.values()) else set()

    def is_open(self, pair: Pair, allowed_s: float = math.inf, parts_too: bool = True) -> bool:
        """Return whether a pair needs more rounds, where a mere doubt may cost `allowed_s`.

        After the first look, neighbours get rounds of their own only to confirm a change.
        """
        judgements, main, aside = self.judgements(pair), pair.main_part, self.aside(pair)
        rounds = pair.rounds
        round_s = median(round_.wall_s for round_ in rounds) if rounds else 0.0
        is_decided = judgements[main].verdict != "inconclusive"
        if STEP in judgements and STEP not in aside and judgements[STEP].verdict == "slower" and not is_decided:
            return judgements[main].awaits_confirmation  # its step has settled the case
        # A part matters less beside a total that is slower already.
        for_parts_s = allowed_s * (_PARTS_SHARE if judgements[main].verdict == "slower" else 1)

        def goes_on(part: str, each: Judgement) -> bool:
            is_extra = part != main and is_decided
            if is_extra and len(each.values) >= LOOKS[0] and len(each.values) * round_s > _FOR_ALL_PARTS * for_parts_s:
                return False
            if self._must_rule_out and each.is_open and not rules_out_a_slowdown(each.interval, pair.threshold):
                return True
            return is_worth_more(each, pair.threshold, round_s, for_parts_s if is_extra else allowed_s)

        return (parts_too and self._needs_own_processes(pair)) or any(
            goes_on(part, each) and (len(rounds) < LOOKS[0] or each.awaits_confirmation or pair.against != "previous")
            for part, each in judgements.items()
            if part not in STARTUP_PARTS and part not in aside and (parts_too or part == main)
        )

    def may_share(self, pair: Pair, parts_too: bool = True) -> bool:
        """Return whether the case is due no round alone, and shows nothing that only such rounds can confirm."""
        seen, least = self._observations(pair), max(pair.threshold, SUSPICIOUS)
        return (
            bool(seen[TOTAL] or self._shares_first)
            and not (parts_too and self._needs_own_processes(pair))
            and not any(
                judgement.awaits_confirmation
                or looks_large([one for one in seen[part] if not one.shared] or seen[part], least)
                for part, judgement in self.judgements(pair).items()
                if part not in STARTUP_PARTS and judgement.is_open
            )
        )

    def _needs_own_processes(self, pair: Pair) -> bool:
        return all(each.shared for each in pair.rounds) or self._suspects_costs(pair)

    def _suspects_costs(self, pair: Pair) -> bool:
        """Return whether a start-up cost looks changed, and more rounds could confirm that.

        Start-up is nothing beside a program that runs too long to be run whole.
        """
        rounds, seen = pair.rounds, self._observations(pair)
        return any(
            judgement.is_open
            and (judgement.awaits_confirmation or looks_large(seen[part], _SUSPICIOUS_STARTUP))
            and _differ_notably(*(series.levels(rounds, part, side) for side in pair.sides))
            for part, judgement in self.judgements(pair).items()
            if part in STARTUP_PARTS and pair.log.timings[pair.case.id].beside is None
        )

    def _observations(self, pair: Pair) -> dict[str, tuple[Observation, ...]]:
        """Return them by part. `total` and the main part are there even with none."""
        always = TOTAL, pair.main_part
        state = len(pair.log.rounds[pair.stage, pair.case.id]), always
        if self._observed.get(pair.key, (None,))[0] != state:
            found = {part: pair.observations(part) for part in dict.fromkeys([*always, *series.parts(pair.rounds)])}
            self._observed[pair.key] = state, {part: seen for part, seen in found.items() if seen or part in always}
        return self._observed[pair.key][1]


def _unlike(difference: str) -> str:
    return (
        f"The columns did different work, so there is no verdict: {difference}."
        if difference
        else "It was never reached."
    )


def _differ_notably(bases_s: Sequence[float], columns_s: Sequence[float]) -> bool:
    return abs(median(columns_s) - median(bases_s)) >= _NOTABLE_STARTUP_S

"""Gives verdicts: at once where a few independent rounds agree on a large change, and otherwise at fixed looks."""

import functools
import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from torchmatrix.model.results import Verdict
from torchmatrix.stats.interval import TRIM, Interval, interval

# A change is looked for at these counts only: testing after every round would raise false alarms several-fold.
LOOKS = (6, 12, 18, 26, 38, 54, 76, 108)
# Where half of all processes fall into a slow mode, an unchanged pair still looks slower in one round of four.
_AGREES_BY_CHANCE = 0.25
# One-sided, for all of a run's early verdicts together.
EARLY_ALPHA = 0.025
_EARLY_SPREAD_ALPHA = 0.02  # two-sided, for the t-interval that those generations must pass as well
EARLY_ROUNDS = 4  # the fewest generations that can agree beyond chance
# At each look. Six looks at overlapping rounds then miss the true ratio about 5% of the time in all.
LOOK_ALPHA = 0.015
# One-sided, for each look at the new rounds, and divided by the number of flagged comparisons.
CONFIRM_ALPHA = 0.04
# The cap for a few flagged comparisons, each of which gets up to five looks at its new rounds.
MOST_CONFIRM_ALPHA = 0.005
# A mere suspicion that trimming hides something is enough to withhold `same`.
SUSPICION_ALPHA = 0.1
# An undecided comparison is not given up before this many rounds: early spreads are too uncertain.
PATIENCE = 18
# Rounds that all differ by this much suggest a change before there are enough of them to judge.
SUSPICIOUS = math.log(1.08)
# A round this many typical deviations from the others is not part of the same bell.
_FAR = 6
# Less than this between all calls and the typical one may be a passing disturbance.
_CLEAR_STALL = math.log(1.15)

# typical: the usual call in the usual process. calls: counts every call. processes: counts every process.
View = Literal["typical", "calls", "processes"]
_VIEWS: tuple[View, ...] = ("typical", "processes", "calls")
_UNEVEN = {
    "calls": "Some calls are affected more than others, as by a periodic stall; the ratio counts all calls.",
    "processes": "Some processes are affected more than others, as with two modes; the ratio counts all rounds.",
}
_ONLY_SHARED = "It looked changed only in processes that other cases had used."
_ONLY_ALONE = "It looks changed in processes of its own, though not in those that other cases had used."
_UNCONFIRMED = "It looks changed, but new rounds have not confirmed that."


class Observation(NamedTuple):
    """One round's log ratio."""

    parents: str
    typical: float  # the mean of the middle half of its paired bursts
    overall: float  # of their sums
    shared: bool = False  # other cases used the same processes


Series = tuple[tuple[Observation, ...], float]  # with its threshold


class Judgement(NamedTuple):
    verdict: Verdict
    interval: Interval | None = None
    values: tuple[float, ...] = ()  # each round, in the view that gave the interval
    flagged: bool = False  # it looked changed at some look, and so counts in the correction
    awaits_confirmation: bool = False
    is_open: bool = False  # more rounds are worth their time
    more_rounds: int = 0  # about how many would decide it
    note: str = ""


def next_look(rounds: int) -> int | None:
    return next((look for look in LOOKS if look > rounds), None)


def estimate(observations: Sequence[Observation], view: View = "typical", alpha: float = LOOK_ALPHA) -> Interval:
    parents = [observation.parents for observation in observations]
    return interval(_values(observations, view), parents, alpha, 0 if view == "processes" else TRIM)


def looks_large(observations: Sequence[Observation], least: float) -> bool:
    """Return whether there are rounds, and all of them show a change of at least this size in one direction."""
    values = _values(observations, "calls" if _always_stalls(observations, least) else "typical")
    return bool(values) and (min(values) > least or max(values) < -least)


def early_rounds(pairs_in_run: int) -> int:
    """Return how many generations must agree on a large change, where this many pairs could do so by chance."""
    return max(EARLY_ROUNDS, math.ceil(math.log(EARLY_ALPHA / pairs_in_run, _AGREES_BY_CHANCE)))


@functools.lru_cache(maxsize=1 << 15)
def judge(
    observations: tuple[Observation, ...], threshold: float, flagged_in_run: int = 1, pairs_in_run: int = 1
) -> Judgement:
    """Return the verdict on a comparison's rounds. Only rounds in processes of their own can confirm a change."""
    judgement = _at_last_look(observations, threshold, flagged_in_run)
    alone = tuple(observation for observation in observations if not observation.shared)
    if judgement.verdict == "same" and looks_large(alone, max(threshold, SUSPICIOUS)):
        judgement = judgement._replace(verdict="inconclusive", is_open=True, more_rounds=1, note=_ONLY_ALONE)
    if judgement.verdict != "inconclusive":
        return judgement
    if (
        judgement.flagged
        and alone != observations
        and (by_itself := _at_last_look(alone, threshold, 1)).verdict == "same"
    ):
        return by_itself._replace(note=_ONLY_SHARED)
    return _early(alone, threshold, pairs_in_run) or judgement


def _early(alone: tuple[Observation, ...], threshold: float, pairs_in_run: int) -> Judgement | None:
    """Return a verdict if every round shows the change, and their generations leave no doubt that it counts.

    One dissenting round rules this out for good, so asking after every round adds next to no false alarms.
    """
    generations: dict[str, list[Observation]] = {}
    for observation in alone:
        generations.setdefault(observation.parents, []).append(observation)
    if len(generations) < early_rounds(pairs_in_run) or not looks_large(alone, threshold):
        return None
    view: View = "calls" if _has_stalls(alone, threshold) or _always_stalls(alone, threshold) else "typical"
    means, names = [fmean(_values(rounds, view)) for rounds in generations.values()], list(generations)
    strict = interval(means, names, min(MOST_CONFIRM_ALPHA, _EARLY_SPREAD_ALPHA / pairs_in_run), trim=0)
    if strict.low <= 0 <= strict.high or abs(strict.centre) <= threshold:
        return None
    verdict: Verdict = "slower" if strict.centre > 0 else "faster"
    found = interval(means, names, LOOK_ALPHA, trim=0)
    return Judgement(verdict, found, _values(alone, view), note=_UNEVEN.get(view, ""))


@functools.lru_cache(maxsize=1 << 15)
def _at_last_look(observations: tuple[Observation, ...], threshold: float, flagged_in_run: int) -> Judgement:
    looks = [look for look in LOOKS if look <= len(observations)]
    if not looks:
        note = f"Only {len(observations)} of the first {LOOKS[0]} rounds were measured."
        view: View = "calls" if _always_stalls(observations, threshold) else "typical"
        found = estimate(observations, view) if observations else None
        more = max(LOOKS[0] - len(observations), _rounds_to_decide(found, len(observations), threshold))
        return Judgement("inconclusive", found, _values(observations, view), is_open=True, more_rounds=more, note=note)

    seen = observations[: looks[-1]]
    flags = {look: _flag(seen[:look], threshold) for look in looks}
    flagged, flag = any(flags.values()), flags[len(seen)]
    # Between looks only `same` can be reached, which raises no alarm.
    for count in range(len(seen) if flag else len(observations), len(seen) - 1, -1):
        if _is_same(so_far := observations[:count], threshold):
            return Judgement("same", estimate(so_far), _values(so_far), flagged)
    view = flag[0] if flag else "typical"
    found, values = estimate(seen, view), _values(seen, view)
    if flag and _is_confirmed(seen, flags, flagged_in_run):
        return Judgement("slower" if flag[1] > 0 else "faster", found, values, True, note=_UNEVEN.get(view, ""))

    hidden = _hidden_by_trimming(seen, threshold) if _is_inside(found, threshold) else ""
    promising = flag or hidden or any(_leans(seen, view, threshold) for view in _VIEWS)
    hopeless = len(seen) >= PATIENCE and not promising and _is_hopeless(found, len(seen), threshold)
    return Judgement(
        "inconclusive",
        found,
        values,
        flagged,
        awaits_confirmation=flag is not None,
        is_open=len(seen) < LOOKS[-1] and not hopeless,
        more_rounds=_rounds_to_decide(found, len(seen), threshold),
        note=_UNCONFIRMED if flag else hidden or _second_mode(seen, threshold) or _why(found, threshold),
    )


@functools.lru_cache(maxsize=1 << 15)
def _is_same(seen: tuple[Observation, ...], threshold: float) -> bool:
    is_inside = _is_inside(estimate(seen), threshold)
    return is_inside and not _flag(seen, threshold) and not _hidden_by_trimming(seen, threshold)


def _is_inside(found: Interval, threshold: float) -> bool:
    return -threshold < found.low and found.high < threshold


def correction(family: Sequence[Series], shards: int = 1, pairs_in_run: int = 1) -> int:
    """Return the number to correct for, by Holm's step-down: the flagged comparisons that stay unconfirmed."""
    waiting = [series for series in family if _at_last_look(*series, 1).flagged]
    while True:
        count = max(1, len(waiting)) * shards
        left = [series for series in waiting if judge(*series, count, pairs_in_run).verdict not in ("slower", "faster")]
        if len(left) == len(waiting):
            return count
        waiting = left


def _values(observations: Sequence[Observation], view: View = "typical") -> tuple[float, ...]:
    return tuple(observation.overall if view == "calls" else observation.typical for observation in observations)


@functools.lru_cache(maxsize=1 << 15)
def _flag(seen: tuple[Observation, ...], threshold: float) -> tuple[View, int] | None:
    """Return the view in which the rounds look changed, and the sign of the change."""
    found = {view: estimate(seen, view) for view in _VIEWS}
    changed = [view for view, it in found.items() if abs(it.centre) > threshold and (it.low > 0 or it.high < 0)]
    if not changed:
        return None
    view = changed[0]
    if "processes" in changed and _least(found["processes"]) > 2 * _least(found[view]) + threshold:
        view = "processes"  # trimming took most of the change away
    if "calls" in changed and _has_stalls(seen, threshold):
        view = "calls"  # the typical call tells only part of it
    return view, 1 if found[view].centre > 0 else -1


def _has_stalls(seen: Sequence[Observation], threshold: float) -> bool:
    excess = interval([o.overall - o.typical for o in seen], [o.parents for o in seen], LOOK_ALPHA)
    return excess.low > threshold or excess.high < -threshold


def _always_stalls(seen: Sequence[Observation], threshold: float) -> bool:
    """Return whether all calls together tell much more than the typical one, in each of however few rounds."""
    excess = [each.overall - each.typical for each in seen]
    return bool(excess) and (min(excess) > max(threshold, _CLEAR_STALL) or max(excess) < -max(threshold, _CLEAR_STALL))


def _least(found: Interval) -> float:
    return min(abs(found.low), abs(found.high))


def _is_confirmed(seen: tuple[Observation, ...], flags: dict[int, tuple[View, int] | None], flagged: int) -> bool:
    """Return whether the unshared rounds after the first look that raised this flag show it too, by themselves."""
    now = flags[len(seen)]
    assert now is not None
    view, sign = now
    raised = next(look for look, flag in flags.items() if flag and flag[1] == sign)
    later = [observation for observation in seen[raised:] if not observation.shared]
    if not later:
        return False
    new = estimate(later, view, 2 * min(MOST_CONFIRM_ALPHA, CONFIRM_ALPHA / max(1, flagged)))
    return new.low > 0 if sign > 0 else new.high < 0


def _hidden_by_trimming(seen: Sequence[Observation], threshold: float) -> str:
    if abs(estimate(seen, "processes").centre) > threshold:
        far = max(_values(seen), key=abs)
        return f"Most rounds agree, but some differ by up to {math.exp(far):.2f}x: there may be two modes."
    if _leans(seen, "calls", threshold):
        ratio = math.exp(estimate(seen, "calls").centre)
        return f"The typical call is unchanged, but all calls together may differ by {ratio:.2f}x."
    return ""


def _second_mode(seen: Sequence[Observation], threshold: float) -> str:
    middle = median(_values(seen))
    spread = max(threshold, median(abs(value - middle) for value in _values(seen)))
    far = [value for value in _values(seen) if abs(value - middle) > _FAR * spread]
    if len(far) < 2 or min(far) < middle < max(far):
        return ""
    return (
        f"{len(far)} of {len(seen)} rounds stand apart, at about {math.exp(median(far)):.2f}x: there may be two modes."
    )


def _leans(seen: Sequence[Observation], view: View, threshold: float) -> bool:
    found = estimate(seen, view, SUSPICION_ALPHA)
    return abs(found.centre) > threshold and (found.low > 0 or found.high < 0)


def _is_hopeless(found: Interval, rounds: int, threshold: float) -> bool:
    at_the_end = found.half_width * math.sqrt(rounds / LOOKS[-1])
    too_noisy = at_the_end > 1.5 * max(threshold, abs(found.centre))
    on_the_threshold = found.half_width < threshold / 2 and at_the_end > threshold - abs(found.centre)
    return too_noisy or on_the_threshold


def _rounds_to_decide(found: Interval | None, rounds: int, threshold: float) -> int:
    """Estimate how many more rounds would decide a comparison.

    An interval narrows with the square root of the rounds; a change also needs its confirmation.
    """
    if found is None or math.isinf(found.half_width):
        return LOOKS[1] - rounds
    size = abs(found.centre)
    room = size if size > threshold else max(threshold - size, min(threshold, found.half_width) / 2)
    return max(LOOKS[0], math.ceil(rounds * (found.half_width / room) ** 2) - rounds)


def _why(found: Interval, threshold: float) -> str:
    if found.half_width < threshold:
        return "The change is too close to the threshold to call."
    return "The rounds disagree by more than the threshold."

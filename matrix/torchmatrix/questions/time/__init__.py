"""Is it slower? The rounds are played in `measure/`, and `questions/comparisons.py` judges them."""

import math
from collections.abc import Sequence

from torchmatrix.analysis.index import CHANGED, lead
from torchmatrix.model.answers import TIME, Evidence
from torchmatrix.model.results import Comparison
from torchmatrix.questions.base import Finding, Pair, Question, Unchecked
from torchmatrix.questions.time import wording
from torchmatrix.stats.effort import rules_out_a_slowdown
from torchmatrix.stats.interval import Interval

_TRIPS = {"slower": ("slower", "changed"), "faster": ("changed",), "inconclusive": ("undecided",), "same": ()}


class Time(Question[Sequence[Comparison]]):
    """Its facts are the comparison that speaks for the pair, and any other that leaves a slowdown open."""

    name = title = TIME
    page = "docs/method.md"
    got_worse = "is slower", "are slower"
    marks = "SLOWER", "faster"
    words = ("slower", "changed", "undecided")
    summary = staticmethod(wording.summary)

    def find(self, pair: Pair, gathered: Sequence[Comparison]) -> Finding[Sequence[Comparison]]:
        parts = [each for each in gathered if each.counts]
        if (leading := lead(parts)) is None:
            return Finding(
                "unchecked", Unchecked("fails", pair.failures[0].column) if pair.failures else Unchecked("no round")
            )
        gated = [each for each in parts if not each.accepted]
        blocks = {word for each in gated for word in _TRIPS["slower"] if _is_unsettled(each, word, pair.threshold)}
        doubts = [each for each in gated if each is not leading and _is_unsettled(each, "slower", pair.threshold)]
        doubts = doubts[:1] if leading.verdict == "same" else []
        return Finding(
            "changed" if leading.verdict in CHANGED else "same" if leading.verdict == "same" else "unchecked",
            [leading, *([each for each in parts if each is not leading and each.ratio] if pair.is_server else doubts)],
            is_worse=leading.verdict == "slower",
            trips=tuple(word for each in gated or parts for word in _TRIPS[each.verdict]),
            blocks=(*sorted(blocks), *[TIME] * ("slower" in blocks)),
            accepted="" if gated else leading.accepted,
            size=max(each.ratio or 1 for each in parts),
            evidence=_evidence(pair, leading),
            is_undecided=leading.verdict == "inconclusive" and leading.ratio is not None,
        )


def _evidence(pair: Pair, leading: Comparison) -> Evidence:
    """A round is one process in each column. The steps are those of one round, where the case has any."""
    rounds = () if pair.log.has_only_times else pair.rounds  # such a run's results.json has no steps
    steps = (each.samples[side].steps for each in rounds for side in pair.sides)
    return Evidence(steps=min(steps, default=0) or None, processes=leading.rounds)


def _is_unsettled(each: Comparison, word: str, threshold: float) -> bool:
    """Return whether a comparison leaves open what --fail-on `slower` or `changed` refuses."""
    if each.verdict != "inconclusive":
        return each.unlike and each.verdict != "slower"
    if not (each.ratio and each.low and each.high) or each.unlike:
        return True
    found = Interval(*map(math.log, (each.ratio, each.low, each.high)))
    ways = (found, found.mirrored()) if word == "changed" else (found,)
    return not all(rules_out_a_slowdown(way, threshold) for way in ways)


QUESTION = Time()

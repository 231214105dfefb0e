"""Finds the comparisons that `--fail-on` trips on, and those that keep it from passing."""

import math
from collections.abc import Collection
from typing import NamedTuple

from torchmatrix.analysis.index import worst_first
from torchmatrix.model.results import Comparison, Results
from torchmatrix.model.thresholds import as_threshold

_RULES = {
    "slower": {"slower"},
    "changed": {"slower", "faster", "different"},
    "different": {"different"},
    "undecided": {"inconclusive"},
}


class Offences(NamedTuple):
    times: list[Comparison]  # the worst first
    outputs: list[Comparison]


def offences(results: Results, fail_on: Collection[str]) -> Offences:
    refused, gated = _refused(fail_on), _gated(results)
    # Every part of a case carries the same result check, which is one offence.
    outputs = {(each.case, each.column): each for each in gated if each.output in refused}
    return Offences([each for each in sorted(gated, key=worst_first) if each.verdict in refused], [*outputs.values()])


def unsettled(results: Results, fail_on: Collection[str]) -> list[Comparison]:
    """Return what a gate cannot vouch for: the unmeasured, and changes that lack only their confirmation.

    A search leaves its probes undecided by design.
    """
    refused = _refused(fail_on)
    thresholds = {case.id: case.threshold for case in results.cases}

    def is_unsettled(each: Comparison) -> bool:
        if each.ratio is None:
            return bool(refused & {"slower", "faster"}) or ("different" in refused and each.output == "unchecked")
        limit = math.exp(as_threshold(thresholds.get(each.case, results.threshold)))
        ends = (each.low, each.high) if each.low and each.high else each.round_ratios or (each.ratio,)
        return ("slower" in refused and min(ends) > limit) or ("faster" in refused and max(ends) < 1 / limit)

    open_ones = [each for each in _gated(results) if each.verdict == "inconclusive" and results.job != "bisect"]
    return sorted(filter(is_unsettled, open_ones), key=worst_first)


def _refused(fail_on: Collection[str]) -> set[str]:
    return {offence for rule in fail_on for offence in _RULES[rule]}


def _gated(results: Results) -> list[Comparison]:
    return [each for each in results.comparisons if each.against != "previous" and each.counts and not each.accepted]

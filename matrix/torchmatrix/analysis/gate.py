"""Finds the comparisons that `--fail-on` trips on."""

from collections.abc import Collection
from typing import NamedTuple

from torchmatrix.analysis.index import worst_first
from torchmatrix.model.results import STARTUP_PARTS, Comparison, Results

_RULES = {"slower": {"slower"}, "changed": {"slower", "faster", "different"}, "different": {"different"}}


class Offences(NamedTuple):
    times: list[Comparison]  # the worst first
    outputs: list[Comparison]


def offences(results: Results, fail_on: Collection[str]) -> Offences:
    refused = {offence for rule in fail_on for offence in _RULES[rule]}
    gated = [
        each
        for each in results.comparisons
        if each.against != "previous" and each.part not in STARTUP_PARTS and not each.accepted
    ]
    # Every part of a case carries the same result check, which is one offence.
    outputs = {(each.case, each.column): each for each in gated if each.output in refused}
    return Offences([each for each in sorted(gated, key=worst_first) if each.verdict in refused], [*outputs.values()])

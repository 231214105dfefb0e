"""Groups a sweep's findings by operator and column, and finds those that trip the gate."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from torchmatrix.model.sweep import FindingKind, Sweep, SweepFinding

_REFUSED = {"slower": {"slower"}, "different": {"result", "fails"}, "changed": {"slower", "result", "fails"}}


class Group(NamedTuple):
    operator: str
    good: str
    bad: str
    kind: FindingKind
    findings: list[SweepFinding]  # the worst first

    @property
    def worst(self) -> SweepFinding:
        return self.findings[0]


def groups_of(sweep: Sweep) -> list[Group]:
    """Return them in the order of their worst findings."""
    found = defaultdict(list)
    for each in sweep.findings:
        found[each.operator, each.good, each.bad, each.kind].append(each)
    return [Group(*key, findings) for key, findings in found.items()]


def offences(sweep: Sweep, fail_on: Collection[str]) -> list[SweepFinding]:
    refused = {kind for rule in fail_on for kind in _REFUSED.get(rule, ())}
    return [each for each in sweep.findings if each.kind in refused and not each.accepted]

"""Groups a sweep's findings by operator and column."""

from collections import defaultdict
from typing import NamedTuple

from torchmatrix.model.sweep import FindingKind, Sweep, SweepFinding

# The values of --fail-on that each kind of finding trips.
TRIPS = {
    "slower": ("slower", "changed", "time"),
    "result": ("different", "changed", "result"),
    "fails": ("different", "changed", "failure"),
}
WORDS = {word for words in TRIPS.values() for word in words}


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

"""Follows each paired ratio over several runs. Raw times are never compared, since the machine differs by day."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.analysis.index import CHANGED, worst_first
from torchmatrix.analysis.ordering import natural_key
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import STARTUP_PARTS, TOTAL, Comparison


@dataclass(frozen=True)
class Series:
    points: Sequence[Comparison | None]  # one for each run
    latest: Comparison

    @property
    def notable(self) -> bool:
        return self.latest.part not in STARTUP_PARTS or any(each and each.verdict in CHANGED for each in self.points)


def series(runs: Sequence[Findings]) -> list[Series]:
    """Return each pair's series, the worst latest slowdown first."""
    points: dict[tuple[str, str, str, str], list[Comparison | None]] = {}
    for position, run in enumerate(runs):
        for each in run.results.comparisons:
            points.setdefault((each.case, each.part, each.base, each.column), [None] * len(runs))[position] = each
    found = [Series(each, next(filter(None, reversed(each)))) for each in points.values()]
    return sorted(found, key=lambda each: (worst_first(each.latest), _name_key(each.latest)))


def _name_key(each: Comparison) -> list[tuple[int, str]]:
    return natural_key(f"{each.case} {'' if each.part == TOTAL else each.part} {each.column} {each.base}")

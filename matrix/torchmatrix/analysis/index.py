"""Looks things up in a run's results, and decides which comparison speaks for a cell and for a case."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from torchmatrix.analysis.ordering import natural_key
from torchmatrix.model.results import (
    FIRST,
    TOTAL,
    CaseInfo,
    Cell,
    Comparison,
    Results,
    Verdict,
)
from torchmatrix.model.thresholds import as_threshold

Against = Literal["baseline", "previous"]
VERDICTS: tuple[Verdict, ...] = ("slower", "faster", "same", "inconclusive")
CHANGED = ("slower", "faster")
BROKEN = ("failed", "timeout")
# What is undecided may yet be a slowdown, so it is listed before what is known to be harmless.
_URGENCY = {"slower": 0, "inconclusive": 1, "same": 2, "faster": 3}


def worst_first(comparison: Comparison | None) -> tuple[int, float]:
    if comparison is None:
        return len(_URGENCY), 0.0
    return _URGENCY[comparison.verdict], -(comparison.ratio or 1.0)


def lead(comparisons: Iterable[Comparison]) -> Comparison | None:
    """Return the comparison that speaks for several: a slower part never hides behind a total that is not slower."""

    def rank(comparison: Comparison) -> tuple[int, bool, float]:
        ratio, is_part = comparison.ratio or 1.0, comparison.part != TOTAL
        if comparison.verdict == "slower":
            return 0, is_part, -ratio
        if comparison.verdict == "faster":
            return 1, is_part, ratio
        return 2 + is_part, comparison.verdict == "same", -ratio

    return min((each for each in comparisons if each.counts), key=rank, default=None)


class Index:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.columns = [column.id for column in results.columns]
        if results.job == "bisect":
            self.columns.sort(key=natural_key)
        self.cells = {(cell.case, cell.column): cell for cell in results.cells}
        self.cases = {case.id: case for case in results.cases}
        for name in dict.fromkeys([each.case for each in results.cells] + [each.case for each in results.comparisons]):
            self.cases.setdefault(name, CaseInfo(id=name, threshold=results.threshold))
        self.comparisons: dict[str, list[Comparison]] = {name: [] for name in self.cases}
        self._pairs: dict[tuple[str, str, str], list[Comparison]] = defaultdict(list)
        for each in results.comparisons:
            self.comparisons[each.case].append(each)
            for against in ("baseline", "previous") if each.against == "both" else (each.against,):
                self._pairs[against, each.case, each.column].append(each)
        self.leads = {name: lead(self.of_case(name)) for name in self.cases}

    def pair(self, case: str, column: str, against: Against = "baseline") -> Sequence[Comparison]:
        """Return every part's comparison of one cell."""
        return self._pairs.get((against, case, column), ())

    def of_case(self, case: str) -> list[Comparison]:
        """Return a case's comparisons against the baseline."""
        return [each for each in self.comparisons[case] if each.against != "previous"]

    def base_of(self, case: str) -> str:
        """Return the baseline, or the column that stands in for it where the case does not run there."""
        leading = self.leads[case]
        return leading.base if leading else self.columns[0]

    def cells_of(self, case: str) -> list[Cell]:
        return [self.cells[case, column] for column in self.columns if (case, column) in self.cells]

    def ranked_cases(self) -> list[str]:
        return sorted(self.cases, key=lambda name: (worst_first(self.leads[name]), natural_key(name)))

    def has_previous(self) -> bool:
        return self.results.job != "bisect" and any(each.against == "previous" for each in self.results.comparisons)

    def seconds(self, case: str, column: str, part: str = TOTAL) -> float | None:
        cell = self.cells.get((case, column))
        if cell is None:
            return None
        if part == TOTAL:
            return cell.seconds
        named = next((each.seconds for each in cell.parts if each.name == part), None)
        return cell.first_s if named is None and part == FIRST else named

    def paired_seconds(self, case: str, column: str, part: str = TOTAL) -> float | None:
        """Return the time to show beside a ratio: the base's own, times that ratio. Raw times are not paired."""
        paired = next((each for each in self.pair(case, column) if each.part == part and each.ratio), None)
        base_s = self.seconds(case, paired.base, part) if paired else None
        return base_s * paired.ratio if base_s and paired and paired.ratio else self.seconds(case, column, part)

    def both_seconds(self, each: Comparison) -> tuple[float | None, float | None]:
        """Return the base's time and the column's, so that they agree with the comparison's ratio."""
        base_s = self.paired_seconds(each.case, each.base, each.part)
        return base_s, base_s * each.ratio if base_s and each.ratio else self.seconds(each.case, each.column, each.part)

    def tally(self) -> dict[Verdict, int]:
        """Return how many cases have each verdict against the baseline."""
        counts = Counter(each.verdict for each in self.leads.values() if each)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    def events(self, case: str) -> Iterator[tuple[str, Comparison]]:
        """Yield each change between adjacent columns as slower, faster, fixed or partly fixed."""
        tolerated = math.exp(as_threshold(self.cases[case].threshold))
        left: dict[str, float] = {}  # for each part that slowed: the least that can be left of its slowdown
        for column in self.columns[1:]:
            step = lead(self.pair(case, column, "previous"))
            if step is None or step.verdict not in CHANGED:
                continue
            word: str = step.verdict
            if step.verdict == "slower" or step.part in left:
                left[step.part] = left.get(step.part, 1.0) * (step.low or step.ratio or 1.0)
            if step.verdict == "faster" and step.part in left:
                word = "fixed" if left[step.part] <= tolerated else "partly fixed"
            if word == "fixed":
                del left[step.part]
            yield word, step

    def changed_in(self, change: Comparison) -> str:
        """Return the first column with such a change against the baseline."""
        alike = (each for column in self.columns[1:] for each in self.pair(change.case, column))
        return next(
            (each.column for each in alike if (each.part, each.verdict) == (change.part, change.verdict)), change.column
        )

    def why_not_compared(self, case: str, column: str) -> str:
        """Return the state of a cell that has no comparison."""
        cell = self.cells.get((case, column))
        if cell is None:
            failed = any(each.id == column and each.status == "failed" for each in self.results.columns)
            return "failed" if failed else "not run"
        if cell.status != "ok":
            return cell.status
        return "base" if column == self.base_of(case) else "no base"

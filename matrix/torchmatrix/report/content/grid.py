"""The matrix of cases by columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.analysis.index import BROKEN, CHANGED, Against, Index, lead
from torchmatrix.model import units
from torchmatrix.model.results import STARTUP_PARTS, TOTAL, Comparison
from torchmatrix.report.content.comparisons import part_name

SIGNS = {"slower": "▲", "faster": "▼", "same": "=", "inconclusive": "?"}
# A colour deepens at each of these factors, slower or faster.
_SHADES = (1.15, 1.5, 3.0)
# The bars of a two-column run end at this factor either way, so that a few percent can still be seen.
_LONGEST_BAR = 8.0


@dataclass(frozen=True)
class Entry:
    style: str
    text: str
    remarks: Sequence[str] = ()
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Row:
    case: str
    kinds: str  # the words that filters select it by
    entries: Sequence[Entry]
    part: str = TOTAL  # whose times stand beside the ratios


def rows(index: Index, against: Against) -> list[Row]:
    return [_row(index, case, against) for case in index.ranked_cases()]


def _row(index: Index, case: str, against: Against) -> Row:
    pairs = [index.pair(case, column, against) for column in index.columns[1:]]
    entries = [_entry(index, case, column, pair) for column, pair in zip(index.columns[1:], pairs, strict=True)]
    # Along the releases a case may be slower in one and faster in the next, and both filters must find it.
    leads = [lead(pair) for pair in pairs] if against == "previous" else []
    changes = [each.verdict for each in leads if each and each.verdict in CHANGED]
    leading = lead(each for pair in pairs for each in pair)
    kinds: list[str] = list(dict.fromkeys([leading.verdict, *changes])) if leading else []
    if any(each.output == "different" for pair in pairs for each in pair):
        kinds.append("different")
    if any(cell.status in BROKEN for cell in index.cells_of(case)):
        kinds.append("failed")
    parts = {each.comparison.part for each in entries if each.comparison}
    return Row(case, " ".join(kinds), entries, parts.pop() if len(parts) == 1 else TOTAL)


def _entry(index: Index, case: str, column: str, pair: Sequence[Comparison]) -> Entry:
    leading = lead(pair)
    if leading is None:
        why = index.why_not_compared(case, column)
        return Entry("failed" if why in BROKEN else "absent", why)
    remarks = _part_remarks(leading, pair)
    if leading.verdict != "slower":
        # Only a start-up part can be slower here. It decides nothing, but would otherwise go unseen.
        remarks += [f"{each.part} {SIGNS['slower']} {units.ratio(each)}" for each in pair if each.verdict == "slower"]
    cell = index.cells.get((case, column))
    if cell and (cell.cliff or any(part.cliff for part in cell.parts)):
        remarks.append("cliff")
    if leading.output == "different":
        remarks.append("≠ result")
    if leading.accepted and leading.verdict == "slower":
        remarks.append("accepted")
    return Entry(style(leading), f"{SIGNS[leading.verdict]} {units.ratio(leading)}", remarks, leading)


def _part_remarks(leading: Comparison, pair: Sequence[Comparison]) -> list[str]:
    """Name the part that speaks for a cell, with the total beside it."""
    if leading.part == TOTAL:
        return []
    totals = [f"total {SIGNS[each.verdict]} {units.ratio(each)}" for each in pair if each.part == TOTAL]
    return [part_name(leading.part), *totals]


def style(comparison: Comparison) -> str:
    if comparison.verdict not in CHANGED or not comparison.ratio or comparison.part in STARTUP_PARTS:
        return comparison.verdict
    return f"{comparison.verdict} {shade(comparison.ratio)}"


def shade(ratio: float) -> str:
    return f"d{sum(max(ratio, 1 / ratio) >= factor for factor in _SHADES)}"


def bar_percent(ratio: float) -> float:
    """Return where a ratio lies on a bar whose middle is 1."""
    offset = math.log(ratio) / math.log(_LONGEST_BAR) if ratio > 0 else -1.0
    return round(50 + 48 * min(1.0, max(-1.0, offset)), 1)

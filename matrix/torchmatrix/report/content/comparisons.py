"""Names parts, and words one comparison."""

import re

from torchmatrix.analysis.index import Index
from torchmatrix.model import units
from torchmatrix.model.results import LATER, TOTAL, Comparison
from torchmatrix.report.content.table import Marked

_TIMER = re.compile(r"lines (\d+)-(\d+)(.*?)(?: \[(.*)\])?")
_LONGEST_CODE = 28


def part_name(part: str) -> str:
    return "later steps" if part == LATER else part


def label(comparison: Comparison) -> str:
    return comparison.case if comparison.part == TOTAL else f"{comparison.case} ({comparison.part})"


def part_title(index: Index, case: str, part: str) -> str:
    """Return a part's name. A timer's says what it times: its label, or else its code."""
    timer = _TIMER.fullmatch(part)
    if timer is None:
        return part
    first, last = sorted(map(int, timer.group(1, 2)))
    caller = re.findall(r" from (line \d+)", timer[3])
    where = caller[-1] if caller else (f"line {first}" if first == last else f"lines {first}-{last}") + timer[3]
    source = next((each.source for cell in index.cells_of(case) for each in cell.parts if each.name == part), "")
    lines = [line.strip() for line in source.rpartition("\n...\n")[2].splitlines() if line.strip()]
    work = [line for line in (lines[1:-1] or lines) if not line.endswith(":") and not line.startswith(("#", "..."))]
    what = timer[4] or next(iter(work), "")
    return f"{where}: {what if len(what) <= _LONGEST_CODE else what[: _LONGEST_CODE - 3] + '...'}" if what else where


def verdict(comparison: Comparison) -> Marked:
    """Word a verdict. A ratio of 0.38 is easier to read as 2.6 times faster."""
    if comparison.verdict == "faster" and comparison.ratio:
        return Marked("faster", f"faster by {units.gain(comparison.ratio)}")
    return Marked(comparison.verdict)


def sentence(comparison: Comparison) -> str:
    if comparison.verdict == "faster" and comparison.ratio:
        judged = f"{units.gain(comparison.ratio)} faster in {comparison.column} than in {comparison.base}"
        return f"{label(comparison)} is {judged}: a ratio of {units.ratio_with_interval(comparison)}."
    state = {"same": "the same in {} as in {}", "inconclusive": "inconclusive in {} against {}"}
    wording = state.get(comparison.verdict, comparison.verdict + " in {} than in {}")
    judged = wording.format(comparison.column, comparison.base)
    amount = "" if comparison.ratio is None else f": {units.ratio_with_interval(comparison)}"
    return f"{label(comparison)} is {judged}{amount}."

"""A run's comparisons as tables of text, the worst slowdown first."""

from collections.abc import Iterable, Iterator

from torchmatrix.analysis.index import CHANGED, Index
from torchmatrix.model import units
from torchmatrix.model.results import STARTUP, STARTUP_PARTS, TOTAL, Comparison
from torchmatrix.report.content import grid
from torchmatrix.report.content.comparisons import label, part_title, verdict
from torchmatrix.report.content.table import Marked, Table
from torchmatrix.stats.verdict import LOOK_ALPHA

CONFIDENCE = f"Intervals have {1 - LOOK_ALPHA:.1%} confidence."
# More columns than this do not fit a line of 80 characters side by side.
_MOST_IN_GRID = 7
_MOST_IN_BRIEF = 12  # rows, though no slowdown is ever left out


def verdict_tables(index: Index, *, nested: bool = False, brief: bool = False) -> list[Table]:
    """Return the tables of verdicts.

    With `nested`, a part's row is indented under its case's. With `brief`, many cases are cut down to their changes.
    """
    if not index.results.comparisons:
        return [_times(index)]
    if len(index.columns) == 2:
        return [_two_columns(index, nested, brief)]
    base, cases = index.columns[0], _worth_a_row(index, brief)
    if len(index.columns) > _MOST_IN_GRID:
        title = f"Each case's most notable column, of {len(index.columns) - 1}, against {base}"
        return [_notable(index, title, cases, nested)]
    changed = [case for case in cases if any(each.verdict in CHANGED for each in index.of_case(case))]
    return [
        *([] if is_cut(index, brief) else [_grid(index)]),
        _notable(index, f"The largest changes against {base}", changed, nested),
    ]


def is_cut(index: Index, brief: bool) -> bool:
    return brief and len(index.cases) > _MOST_IN_BRIEF


def _worth_a_row(index: Index, brief: bool) -> list[str]:
    if not is_cut(index, brief):
        return index.ranked_cases()
    changed = [case for case in index.ranked_cases() if (each := index.leads[case]) and each.verdict in CHANGED]
    faster = [case for case in changed if (each := index.leads[case]) and each.verdict == "faster"]
    slower = changed[: len(changed) - len(faster)]
    return [*slower, *faster[::-1][: max(0, _MOST_IN_BRIEF - len(slower))]]


def worth_showing(comparison: Comparison) -> bool:
    return comparison.part not in STARTUP_PARTS or comparison.part == STARTUP or comparison.verdict in CHANGED


def _named(index: Index, comparisons: Iterable[Comparison], nested: bool) -> Iterator[tuple[str, Comparison]]:
    for position, each in enumerate(comparisons):
        yield f"  {part_title(index, each.case, each.part)}" if nested and position else label(each), each


def _measured(index: Index, each: Comparison) -> tuple[str, ...]:
    return *map(units.seconds, index.both_seconds(each)), units.ratio(each), units.interval(each), verdict(each)


def _two_columns(index: Index, nested: bool, brief: bool) -> Table:
    rows = []
    for case in _worth_a_row(index, brief):
        shown = sorted(filter(worth_showing, index.of_case(case)), key=lambda each: each.part != TOTAL)
        if is_cut(index, brief):
            shown = [each for each in shown if each is index.leads[case]]
        rows += [(name, *_measured(index, each)) for name, each in _named(index, shown, nested)]
        times = [units.seconds(index.seconds(case, column)) for column in index.columns]
        if not shown and set(times) != {units.MISSING}:
            rows.append((case, *times, units.MISSING, units.MISSING, "not compared"))
    return Table("", ("case", *index.columns, "ratio", "interval", "verdict"), rows, range(1, 5))


def _grid(index: Index) -> Table:
    found = grid.rows(index, "baseline")
    rows = [
        (row.case, units.seconds(index.seconds(row.case, index.columns[0], row.part)), *map(_grid_cell, row.entries))
        for row in found
    ]
    key = ", ".join(f"{sign} {verdict}" for verdict, sign in grid.SIGNS.items())
    if any(each.comparison and each.comparison.part != TOTAL for row in found for each in row.entries):
        key += "; * in a part"
    return Table(f"Against {index.columns[0]} ({key})", ("case", *index.columns), rows, (1,))


def _grid_cell(entry: grid.Entry) -> str:
    if entry.comparison is None:
        return entry.text
    return Marked(entry.comparison.verdict, entry.text + "*" * (entry.comparison.part != TOTAL))


def _notable(index: Index, title: str, cases: Iterable[str], nested: bool) -> Table:
    """Return a row a case, for the column that stands out most, so that any number of columns fits a line."""
    rows = []
    for case in cases:
        for name, each in _named(index, _standing_out(index, case), nested):
            base_s, _, *judged = _measured(index, each)
            if each.base != index.columns[0]:
                base_s = f"({each.base})"
            rows.append((name, base_s, each.column, *judged))
    return Table(title, ("case", index.columns[0], "column", "ratio", "interval", "verdict"), rows, (1, 3, 4))


def _standing_out(index: Index, case: str) -> Iterator[Comparison]:
    if leading := index.leads[case]:
        yield leading
    for part in STARTUP_PARTS:
        changed = [each for each in index.of_case(case) if each.part == part and each.verdict in CHANGED]
        if changed:
            slower = [each for each in changed if each.verdict == "slower"]
            yield (max if slower else min)(slower or changed, key=lambda each: each.ratio or 1.0)


def _times(index: Index) -> Table:
    rows = [
        (cell.case, cell.column, units.seconds(cell.seconds))
        for cell in index.results.cells
        if cell.status == "ok" and cell.seconds
    ]
    return Table("", ("case", "column", "time"), rows, (2,))

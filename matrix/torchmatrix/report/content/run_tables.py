"""A run's comparisons as tables of text, the worst slowdown first."""

from collections.abc import Iterable, Iterator

from torchmatrix.analysis.index import CHANGED, Index
from torchmatrix.model.results import STARTUP, STARTUP_PARTS, TOTAL, Comparison
from torchmatrix.report.content import grid, units
from torchmatrix.report.content.comparisons import label
from torchmatrix.report.content.table import Table

# More columns than this do not fit a line of 80 characters side by side.
_MOST_IN_GRID = 7


def verdict_tables(index: Index, *, nested: bool = False) -> list[Table]:
    """Return the tables of verdicts. With `nested`, a part's row is indented under its case's."""
    if not index.results.comparisons:
        return [_times(index)]
    if len(index.columns) == 2:
        return [_two_columns(index, nested)]
    base, cases = index.columns[0], index.ranked_cases()
    if len(index.columns) > _MOST_IN_GRID:
        title = f"Each case's most notable column, of {len(index.columns) - 1}, against {base}"
        return [_notable(index, title, cases, nested)]
    changed = [case for case in cases if any(each.verdict in CHANGED for each in index.of_case(case))]
    return [_grid(index), _notable(index, f"The largest changes against {base}", changed, nested)]


def worth_showing(comparison: Comparison) -> bool:
    return comparison.part not in STARTUP_PARTS or comparison.part == STARTUP or comparison.verdict in CHANGED


def _named(comparisons: Iterable[Comparison], nested: bool) -> Iterator[tuple[str, Comparison]]:
    for position, each in enumerate(comparisons):
        yield f"  {each.part}" if nested and position else label(each), each


def _measured(index: Index, each: Comparison) -> tuple[str, ...]:
    times = (units.seconds(index.seconds(each.case, column, each.part)) for column in (each.base, each.column))
    return *times, units.ratio(each), units.interval(each), each.verdict


def _two_columns(index: Index, nested: bool) -> Table:
    rows = []
    for case in index.ranked_cases():
        shown = sorted(filter(worth_showing, index.of_case(case)), key=lambda each: each.part != TOTAL)
        rows += [(name, *_measured(index, each)) for name, each in _named(shown, nested)]
        times = [units.seconds(index.seconds(case, column)) for column in index.columns]
        if not shown and set(times) != {units.MISSING}:
            rows.append((case, *times, units.MISSING, units.MISSING, "not compared"))
    return Table("", ("case", *index.columns, "ratio", "interval", "verdict"), rows, range(1, 5))


def _grid(index: Index) -> Table:
    rows = [
        (row.case, units.seconds(index.seconds(row.case, index.columns[0])), *map(_grid_cell, row.entries))
        for row in grid.rows(index, "baseline")
    ]
    key = ", ".join(f"{sign} {verdict}" for verdict, sign in grid.SIGNS.items())
    if any(cell.endswith("*") for row in rows for cell in row[1:]):
        key += "; * in a part"
    return Table(f"Against {index.columns[0]} ({key})", ("case", *index.columns), rows, (1,))


def _grid_cell(entry: grid.Entry) -> str:
    return entry.text + ("*" if entry.comparison and entry.comparison.part != TOTAL else "")


def _notable(index: Index, title: str, cases: Iterable[str], nested: bool) -> Table:
    """Return a row a case, for the column that stands out most, so that any number of columns fits a line."""
    rows = []
    for case in cases:
        for name, each in _named(_standing_out(index, case), nested):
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
        (cell.case, cell.column, units.seconds(cell.seconds)) for cell in index.results.cells if cell.status == "ok"
    ]
    return Table("", ("case", "column", "time"), rows, (2,))


def pairs_table(index: Index, case: str) -> Table:
    """Return every measured pair of a case, whatever its base."""
    rows = [
        (each.part, each.base, each.column, *_measured(index, each), each.output, str(each.rounds or ""))
        for each in index.comparisons[case]
        if worth_showing(each)
    ]
    headers = ("part", "base", "column", "base time", "column time", "ratio", "interval", "verdict", "result", "rounds")
    return Table("Measured pairs", headers, rows, (3, 4, 5, 6, 9)).without_empty_columns()

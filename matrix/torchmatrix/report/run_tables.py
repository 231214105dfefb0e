"""A run's comparisons as tables of text, the worst slowdown first."""

from collections.abc import Iterator

from torchmatrix.model.results import STARTUP_PARTS, TOTAL, Comparison
from torchmatrix.report import units
from torchmatrix.report.index import CHANGED, Index, label
from torchmatrix.report.table import Table


def verdict_table(index: Index) -> Table:
    if not index.results.comparisons:
        return _times(index)
    return _two_columns(index) if len(index.columns) == 2 else _many_columns(index)


def worth_showing(comparison: Comparison) -> bool:
    return comparison.part not in STARTUP_PARTS or comparison.verdict in CHANGED


def _measured(index: Index, each: Comparison) -> tuple[str, ...]:
    times = (units.seconds(index.seconds(each.case, column, each.part)) for column in (each.base, each.column))
    return *times, units.ratio(each), units.interval(each), each.verdict


def _two_columns(index: Index) -> Table:
    rows = []
    for case in index.ranked_cases():
        shown = sorted(filter(worth_showing, index.of_case(case)), key=lambda each: each.part != TOTAL)
        rows += [(label(each), *_measured(index, each)) for each in shown]
        times = [units.seconds(index.seconds(case, column)) for column in index.columns]
        if not shown and set(times) != {units.MISSING}:
            rows.append((case, *times, units.MISSING, units.MISSING, "not compared"))
    return Table("", ("case", *index.columns, "ratio", "interval", "verdict"), rows, range(1, 5))


def _many_columns(index: Index) -> Table:
    """A row a case, for the column that stands out most, so that any number of columns fits a line."""
    rows = []
    for case in index.ranked_cases():
        for each in _standing_out(index, case):
            base_s, _, *judged = _measured(index, each)
            rows.append((label(each), base_s, each.column, *judged))
    title = f"Each case's most notable column, of {len(index.columns) - 1}, against {index.columns[0]}"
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
    """Every measured pair of a case, whatever its base."""
    rows = [
        (each.part, each.base, each.column, *_measured(index, each), each.output, str(each.rounds or ""))
        for each in index.comparisons[case]
        if worth_showing(each)
    ]
    headers = ("part", "base", "column", "base time", "column time", "ratio", "interval", "verdict", "result", "rounds")
    return Table("Measured pairs", headers, rows, (3, 4, 5, 6, 9)).without_empty_columns()

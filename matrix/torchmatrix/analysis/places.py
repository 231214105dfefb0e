"""Shares a measured gap out among modules and lines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.analysis.profiles import MOST_ROWS, Table
from torchmatrix.model.findings import LineTime, ModuleTime

Pass = Mapping[str, Table]
NOTABLE_SHARE = 0.3  # of the gap
_STANDS_OUT = 1.5  # a place's share of the gap over its share of the time
OTHER_MODULES = "other modules"


class Attribution(NamedTuple):
    modules: tuple[ModuleTime, ...] = ()
    types: tuple[ModuleTime, ...] = ()
    areas: tuple[ModuleTime, ...] = ()
    lines: tuple[LineTime, ...] = ()


class _Row(NamedTuple):
    name: str
    base_s: float
    column_s: float
    is_blamed: bool


def attribute(base: Sequence[Pass], column: Sequence[Pass], gap_s: float) -> Attribution:
    """Return each place's change. Passes are not paired, so each is scaled until its total shows the measured gap."""
    passes = [*base, *column]
    totals_s = [sum(row["seconds"] for name in ("modules", "areas") for row in each[name].values()) for each in passes]
    if not min(totals_s):
        return Attribution()
    level_s = max(median(totals_s[: len(base)]), median(totals_s[len(base) :]) - gap_s if gap_s < 0 else 0)
    scales = [(level_s + gap_s * (at >= len(base))) / total_s for at, total_s in enumerate(totals_s)]

    def rows(tables: Sequence[Mapping[str, float]]) -> list[_Row]:
        found = list(_rows(tables, scales, len(base), level_s, gap_s))
        return sorted(found, key=lambda row: (row.base_s - row.column_s) * gap_s)

    def seconds(name: str) -> list[dict[str, float]]:
        return [{key: row["seconds"] for key, row in each[name].items()} for each in passes]

    remarks = {
        name: {k: row["shapes"] for each in passes for k, row in each[name].items()} for name in ("modules", "lines")
    }
    modules = [_module(row, remarks["modules"][row.name]) for row in rows(seconds("modules"))]
    kinds = list(remarks["modules"].values())
    repeated = rows([_by_type(each, remarks["modules"]) for each in seconds("modules")])
    types = [_module(row, row.name) for row in repeated if kinds.count(row.name) > 1]
    rest = modules[MOST_ROWS:]
    others = _Row(OTHER_MODULES, sum(m.base_s for m in rest), sum(m.column_s for m in rest), False)
    areas = [_module(row, "") for row in (*rows(seconds("areas")), others) if row.base_s or row.column_s]
    lines = [_line(row, remarks["lines"][row.name]) for row in rows(seconds("lines"))]
    return Attribution(tuple(modules[:MOST_ROWS]), tuple(types[:MOST_ROWS]), tuple(areas), tuple(lines[:MOST_ROWS]))


def _rows(
    tables: Sequence[Mapping[str, float]], scales: Sequence[float], bases: int, level_s: float, gap_s: float
) -> Iterator[_Row]:
    for name in dict.fromkeys(name for table in tables for name in table):
        raw_s = [table.get(name, 0.0) for table in tables]
        scaled_s = [seconds * scale for seconds, scale in zip(raw_s, scales, strict=True)]
        base_s, column_s = median(scaled_s[:bases]), median(scaled_s[bases:])
        share = (column_s - base_s) / gap_s
        # Scaling alone would blame whatever is largest. A place must stand out, or differ in every unscaled pass.
        least = min((after - before) / gap_s for before in raw_s[:bases] for after in raw_s[bases:])
        is_blamed = share >= NOTABLE_SHARE and (least >= NOTABLE_SHARE or share >= _STANDS_OUT * base_s / level_s)
        yield _Row(name, base_s, column_s, is_blamed)


def _by_type(seconds: Mapping[str, float], types: Mapping[str, str]) -> dict[str, float]:
    summed: dict[str, float] = defaultdict(float)
    for name, each_s in seconds.items():
        summed[types[name]] += each_s
    return summed


def _times(row: _Row) -> dict[str, float]:
    return {"base_s": row.base_s, "column_s": row.column_s, "delta_s": row.column_s - row.base_s}


def _module(row: _Row, kind: str) -> ModuleTime:
    return ModuleTime(name=row.name, type=kind, is_blamed=row.is_blamed, **_times(row))


def _line(row: _Row, text: str) -> LineTime:
    file, _, line = row.name.rpartition(":")
    return LineTime(file=file, line=int(line), text=text, is_blamed=row.is_blamed, **_times(row))

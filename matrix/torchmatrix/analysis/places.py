"""Shares a measured gap out among modules and lines."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torchmatrix.analysis.paired import Paired, Row
from torchmatrix.analysis.profiles import MOST_ROWS, Gap, Scale
from torchmatrix.model.findings import LineTime, ModuleTime

NOTABLE_SHARE = 0.3  # of the gap


class Attribution(NamedTuple):
    modules: tuple[ModuleTime, ...] = ()
    types: tuple[ModuleTime, ...] = ()
    areas: tuple[ModuleTime, ...] = ()
    lines: tuple[LineTime, ...] = ()


def attribute(tables: Mapping[str, Paired], gap: Gap) -> Attribution:
    if "modules" not in tables:
        return Attribution()
    by_module, by_line = (
        Scale.of([tables[n] for n in names], gap, True) for names in (("modules", "areas"), ("lines",))
    )

    def rows(name: str, scale: Scale) -> list[tuple[Row, dict[str, Any]]]:
        found = sorted(tables[name].rows, key=lambda row: (not row.is_supported, -row.delta_s * gap.delta_s))
        return [(row, _figures(row, scale, gap)) for row in found[:MOST_ROWS]]

    def modules(name: str) -> tuple[ModuleTime, ...]:
        return tuple(ModuleTime(name=row.name, type=row.shapes, **figures) for row, figures in rows(name, by_module))

    lines = (
        LineTime(file=row.name.rpartition(":")[0], line=int(row.name.rpartition(":")[2]), text=row.shapes, **figures)
        for row, figures in rows("lines", by_line)
    )
    return Attribution(modules("modules"), modules("types"), modules("areas"), tuple(lines))


def _figures(row: Row, scale: Scale, gap: Gap) -> dict[str, Any]:
    times = scale.times(row)
    is_blamed = row.is_supported and times["delta_s"] / gap.delta_s >= NOTABLE_SHARE
    return {**times, "is_supported": row.is_supported, "is_blamed": is_blamed}

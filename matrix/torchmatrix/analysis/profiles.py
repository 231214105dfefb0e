"""Sets paired profiles beside the measured gap, so that their figures agree with it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from torchmatrix.analysis.paired import Paired, Row, bare
from torchmatrix.model.findings import Operator

MOST_ROWS = 30
_BUILT_INTO_TORCH = re.compile(r"<built-in method (torch\.|\w+>)|<method '\w+' of 'torch\.")
_TOO_WIDE = 0.6  # of the gap: an interval so wide gives no share
_NEGLIGIBLE = 0.1  # of the gap


class Gap(NamedTuple):
    """What the rounds measured, for one call or step."""

    base_s: float
    delta_s: float  # 0 where no change was proven


class Scale(NamedTuple):
    """Profilers inflate what they watch. No row may be longer than the call, nor all changes larger than the gap."""

    level: float
    change: float

    @classmethod
    def of(cls, tables: Sequence[Paired], gap: Gap, covers_all: bool = False) -> "Scale":
        level_s, total_s = (sum(getattr(each.total, name) for each in tables) for name in ("base_s", "delta_s"))
        level = min(1.0, gap.base_s / level_s) if level_s else 1.0
        if not gap.delta_s:
            return cls(level, level)
        own_s = sum(
            row.delta_s for each in tables for row in each.rows if row.is_supported and row.delta_s * gap.delta_s > 0
        )
        # Tables that cover the whole call show the whole gap, as it was while they were taken.
        least = total_s / gap.delta_s if covers_all and total_s / gap.delta_s > 0.5 else 1.0
        return cls(level, 1 / max(least, own_s / gap.delta_s))

    def times(self, row: Row) -> dict[str, float]:
        base_s = max(row.base_s * self.level, -row.delta_s * self.change)
        return {"base_s": base_s, "column_s": base_s + row.delta_s * self.change, "delta_s": row.delta_s * self.change}


class Shares(NamedTuple):
    operator_share: float | None = None
    python_share: float | None = None
    unexplained_share: float | None = None


def operators(table: Paired | None, gap: Gap, without: Iterable[str] = ()) -> tuple[Operator, ...]:
    """Return the rows by their change. `without` are operators, whose built-in functions only call them."""
    if table is None:
        return ()
    scale, called = Scale.of([table], gap), {bare(name) for name in without} | {"run_backward"}
    return tuple(
        Operator(
            **{
                name: getattr(row, name)
                for name in ("name", "base_calls", "column_calls", "shapes", "inside", "caller")
            },
            **scale.times(row),  # type: ignore[arg-type]
            is_supported=row.is_supported,
        )
        for row in table.rows
        if not (_BUILT_INTO_TORCH.match(row.name) and bare(row.name) in called)
    )[:MOST_ROWS]


def shares(tables: Mapping[str, Paired], gap_s: float) -> Shares:
    """Split the gap, as far as the spread of the turns allows. No share exceeds what the one before has left."""

    def known(name: str) -> float | None:
        total = tables[name].total if name in tables else None
        if total is None:
            return None
        low, high = (min(1.0, max(0.0, each_s / gap_s)) for each_s in (total.low_s, total.high_s))
        return total.delta_s / gap_s if abs(high - low) < _TOO_WIDE else None

    on_host, in_python = known("operators"), known("python")
    if on_host is None:
        return Shares()
    in_operators = min(1.0, max(0.0, on_host, known("kernels") or 0))
    # The two were taken at different times, so only a difference beyond the spread of both is Python's.
    if in_python is None or (in_python - on_host > _NEGLIGIBLE and _overlap(tables["operators"], tables["python"])):
        return Shares(in_operators)
    # Python's profiler sees an operator's time inside the built-in function that called it.
    outside = min(1 - in_operators, max(0.0, in_python - on_host))
    return Shares(in_operators, outside, 1 - in_operators - outside)


def _overlap(one: Paired, other: Paired) -> bool:
    return one.total.low_s <= other.total.high_s and other.total.low_s <= one.total.high_s

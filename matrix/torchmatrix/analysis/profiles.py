"""Sets two columns' profiles side by side."""

import re
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Literal, NamedTuple

from msgspec.structs import replace

from torchmatrix.model.findings import Operator
from torchmatrix.portable.messages import ProfileRow

Table = Mapping[str, ProfileRow]  # by name
MOST_ROWS = 30


class Shares(NamedTuple):
    operators: float
    python: float
    unexplained: float


def changes(base: Sequence[Table], column: Sequence[Table], shapes: Table) -> list[Operator]:
    """Return the rows by their change. Each is the median of the passes, as one profile is as noisy as one timing."""

    def typical(tables: Sequence[Table], name: str, field: Literal["seconds", "calls"]) -> float:
        return float(median(table[name][field] if name in table else 0.0 for table in tables))

    rows = []
    for name in dict.fromkeys(name for table in (*base, *column) for name in table):
        base_s, column_s = typical(base, name, "seconds"), typical(column, name, "seconds")
        rows.append(
            Operator(
                name=name,
                base_s=base_s,
                column_s=column_s,
                delta_s=column_s - base_s,
                base_calls=round(typical(base, name, "calls"), 2),
                column_calls=round(typical(column, name, "calls"), 2),
                shapes=shapes[name]["shapes"] if name in shapes else "",
                inside=shapes[name]["inside"] if name in shapes else "",
            )
        )
    return sorted((row for row in rows if row.base_calls or row.column_calls), key=lambda row: -abs(row.delta_s))


def with_renamed_joined(rows: Sequence[Operator]) -> list[Operator]:
    """Join each Python function that vanished with one of the same bare name that appeared."""
    appeared = {_bare(row.name): row for row in reversed(rows) if not row.base_calls}
    joined, taken = [], set()
    for row in rows:
        new = appeared.pop(_bare(row.name), None) if not row.column_calls else None
        if new:
            taken.add(new.name)
            row = replace(new, base_s=row.base_s, base_calls=row.base_calls, delta_s=new.column_s - row.base_s)
        joined.append(row)
    return sorted((row for row in joined if row.base_calls or row.name not in taken), key=lambda row: -abs(row.delta_s))


def outside_operators(python: Sequence[Operator], operators: Sequence[Operator]) -> list[Operator]:
    """Return the Python functions without those of torch's built-ins that only call an operator of their name."""
    names = {_bare(row.name) for row in operators if is_operator(row)} | {"run_backward"}
    return [row for row in python if not (row.name.startswith("<") and _bare(row.name) in names)]


def _bare(name: str) -> str:
    """Return a function's name without its file, class or module, and without leading underscores."""
    method = re.match(r"<method '(\w+)'", name)
    return (method[1] if method else re.split(r"[.: ]", name.removesuffix(">"))[-1]).lstrip("_")


def is_operator(row: Operator) -> bool:
    """Tell an operator from a marked stretch of Python, such as `Optimizer.step#SGD.step`."""
    return "::" in row.name


def shares(
    gap_s: float, operators: Sequence[Operator], kernels: Sequence[Operator], python: Sequence[Operator]
) -> Shares:
    """Split the gap. Profilers inflate what they watch, so no share exceeds what the ones before it have left."""
    on_host_s = sum(row.delta_s for row in operators if is_operator(row))
    on_device_s = sum(row.delta_s for row in kernels)
    in_operators = min(1.0, max(0.0, on_host_s / gap_s, on_device_s / gap_s))
    # Python's profiler sees an operator's time inside the built-in function that called it.
    outside_s = sum(row.delta_s for row in python) - on_host_s
    in_python = min(1 - in_operators, max(0.0, outside_s / gap_s))
    return Shares(in_operators, in_python, 1 - in_operators - in_python)

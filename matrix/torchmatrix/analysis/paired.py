"""Pairs two columns' profiles turn by turn, so that each row's change comes with its spread."""

import math
import re
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from torchmatrix.analysis.series import middle_half
from torchmatrix.portable.messages import ProfileRow, Tables

_MOST_ROWS = 60
_DOUBT = 0.02  # that a row which has not changed looks as if it had
Turn = dict[str, ProfileRow]


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    base_s: float
    delta_s: float
    low_s: float  # this and the next bound the typical turn's change
    high_s: float
    base_calls: float = 0
    column_calls: float = 0
    shapes: str = ""
    inside: str = ""
    caller: str = ""

    @property
    def is_supported(self) -> bool:
        """Whether its change is beyond the spread of the turns."""
        return self.low_s > 0 or self.high_s < 0


class Paired(Struct, frozen=True):
    rows: tuple[Row, ...]  # the largest changes
    total: Row  # of all rows


def paired_tables(base: Sequence[Tables], column: Sequence[Tables]) -> dict[str, Paired]:
    found = {}
    count = min(len(base), len(column))
    for name in base[0] if count else ():
        before, after = ([turn[name] for turn in side[:count]] for side in (base, column))
        found[name] = _paired(_renamed(before, after) if name == "python" else before, after)
        if name == "operators":
            found[name] = Paired(found[name].rows, _paired(*(_only_operators(side) for side in (before, after))).total)
        if name == "modules":
            found["types"] = _paired(_by_type(before), _by_type(after))
    return found


def is_operator(name: str) -> bool:
    """Tell an operator from a marked stretch of Python, such as `Optimizer.step#SGD.step`."""
    return "::" in name or name.startswith(("triton_", "graph_", "cpp_fused"))


def bare(name: str) -> str:
    """Return a function's name without its file, class or module, and without leading underscores."""
    method = re.match(r"<method '(\w+)'", name)
    return (method[1] if method else re.split(r"[.: ]", name.removesuffix(">"))[-1]).lstrip("_")


def _paired(before: Sequence[Turn], after: Sequence[Turn]) -> Paired:
    rows = []
    for name in dict.fromkeys(name for turn in (*before, *after) for name in turn):
        seconds, calls = tuple(
            [[turn[name][field] if name in turn else 0.0 for turn in side] for side in (before, after)]
            for field in ("seconds", "calls")
        )
        known = next((turn[name] for turn in (*after, *before) if name in turn and turn[name]["shapes"]), None)
        known = known or next(turn[name] for turn in (*after, *before) if name in turn)
        counts = {"base_calls": round(median(calls[0]), 2), "column_calls": round(median(calls[1]), 2)}
        remarks = {"shapes": known["shapes"], "inside": known["inside"], "caller": known["caller"]}
        rows += [_row(name, seconds[0], seconds[1], **counts, **remarks)] if any(counts.values()) else []
    totals = ([sum(row["seconds"] for row in turn.values()) for turn in side] for side in (before, after))
    largest = sorted(rows, key=lambda row: -abs(row.delta_s))[:_MOST_ROWS]
    return Paired(tuple(sorted(largest, key=lambda row: not row.is_supported)), _row("", *totals))


def _row(name: str, before_s: Sequence[float], after_s: Sequence[float], **more: object) -> Row:
    changes_s = sorted(after - before for before, after in zip(before_s, after_s, strict=True))
    outer = _outer(len(changes_s))
    bounds = {"low_s": changes_s[outer], "high_s": changes_s[-1 - outer]}
    return Row(name=name, base_s=middle_half(before_s), delta_s=middle_half(changes_s), **bounds, **more)  # type: ignore[arg-type]


def _outer(count: int) -> int:
    """Return how many changes at each end lie outside the interval of their median."""
    chance, outer = 0.0, 0
    while (chance := chance + 2 * math.comb(count, outer) / 2**count) <= _DOUBT:
        outer += 1
    return max(0, outer - 1)


def _only_operators(turns: Sequence[Turn]) -> list[Turn]:
    return [{name: row for name, row in turn.items() if is_operator(name)} for turn in turns]


def _by_type(turns: Sequence[Turn]) -> list[Turn]:
    """Sum the modules of each type that has several."""
    summed: list[Turn] = [{} for _ in turns]
    for table, turn in zip(summed, turns, strict=True):
        for row in turn.values():
            known = table.setdefault(row["shapes"], {**row, "seconds": 0.0, "calls": 0.0})
            known["seconds"], known["calls"] = known["seconds"] + row["seconds"], known["calls"] + 1
    return [{name: row for name, row in table.items() if row["calls"] > 1} for table in summed]


def _renamed(before: Sequence[Turn], after: Sequence[Turn]) -> list[Turn]:
    """Give each Python function that vanished the name of one of the same bare name that appeared."""
    old, new = ({name: row["seconds"] for turn in side for name, row in turn.items()} for side in (before, after))
    appeared = {bare(name): name for name in sorted(new.keys() - old.keys(), key=lambda name: new[name])}
    names = {name: appeared.pop(bare(name), name) for name in sorted(old.keys() - new.keys(), key=lambda n: -old[n])}
    return [{names.get(name, name): row for name, row in turn.items()} for turn in before]

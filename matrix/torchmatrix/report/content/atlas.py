"""The atlas: a sweep's operators by its columns."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix.analysis.sweep.groups import Group, groups_of
from torchmatrix.model import units
from torchmatrix.model.results import Results
from torchmatrix.model.sweep import Sweep, SweepFinding
from torchmatrix.report.content import grid
from torchmatrix.report.content.sweep import variant

_MARKS = {"result": "≠ result", "fails": "fails"}
_FILTERS = {"slower": "slower", "result": "different", "fails": "failed"}


class Row(NamedTuple):
    operator: str
    kinds: str  # the words that filters select it by
    words: str  # those that a search finds it by, besides its name
    entries: list[grid.Entry]
    groups: list[Group]
    worst: SweepFinding | None  # slowdown


def rows(sweep: Sweep) -> list[Row]:
    """Return a row for each operator: the worst first, and those without a finding last."""
    found: dict[str, list[Group]] = defaultdict(list)
    for group in groups_of(sweep):
        found[group.operator].append(group)
    return [_row(sweep, operator, found.get(operator, [])) for operator in dict.fromkeys([*found, *sweep.operators])]


def _row(sweep: Sweep, operator: str, groups: list[Group]) -> Row:
    screened = sweep.operators.get(operator) or [0] * len(sweep.pairs)
    entries = [
        _entry([each for each in groups if each.bad == bad], count)
        for (_, bad), count in zip(sweep.pairs, screened, strict=True)
    ]
    findings = [finding for group in groups for finding in group.findings]
    kinds = [_FILTERS[group.kind] for group in groups] + ["unfixed"] * any(not each.fixed_in for each in findings)
    words = [word for each in findings for word in (each.bad, *variant(each).split(","))]
    order = [bad for _, bad in sweep.pairs]
    worst = next((each for each in findings if each.ratio), None)
    in_order = sorted(groups, key=lambda group: order.index(group.bad))
    return Row(operator, " ".join(dict.fromkeys(kinds)), " ".join(dict.fromkeys(words)), entries, in_order, worst)


def _entry(groups: Sequence[Group], screened: int) -> grid.Entry:
    if not groups:
        return grid.Entry("", "·" if screened else "")
    first, *others = groups
    remarks = [_MARKS[each.kind] for each in others] + (
        [f"fixed in {first.worst.fixed_in}"] if first.worst.fixed_in else []
    )
    if first.worst.ratio is None:
        return grid.Entry("failed", _MARKS[first.kind], remarks)
    return grid.Entry(f"slower {grid.shade(first.worst.ratio)}", f"▲ {units.ratio(first.worst)}", remarks)


def scope(results: Results) -> str:
    """Word what hardware the findings speak for."""
    column = next((each for each in results.columns if each.status == "ok"), None)
    if column is None:
        return ""
    kind, name = ("GPU", column.gpu) if column.gpu else ("CPU", column.cpu)
    return f"This speaks for one {kind} ({name}). Another takes other kernels, and will have other findings."

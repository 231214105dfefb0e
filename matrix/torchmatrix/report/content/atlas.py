"""The atlas: a sweep's operators by its columns."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix.analysis.sweep.groups import Group, groups_of
from torchmatrix.model import units
from torchmatrix.model.results import Results
from torchmatrix.model.sweep import FindingKind, Sweep, SweepFinding
from torchmatrix.questions.failure.wording import parted
from torchmatrix.report.content import grid
from torchmatrix.report.content.commands import reproduce
from torchmatrix.report.content.notices import Notice, Topic
from torchmatrix.report.content.sweep import variant

_MARKS = {"fails": "fails", "result": "≠ result"}
_BROKEN = {"fails": ("broken", "Began to fail"), "result": ("changed", "Changed results")}


class Filtered(NamedTuple):
    """A finding as the page's filters read it: atlas.js takes the fields in this order."""

    rank: int  # among all of the sweep's findings, the worst first
    column: int  # a position in `columns`
    kind: FindingKind
    variant: str
    fixed: int  # the position of the column that fixed it, or 0
    ratio: str
    shade: str


class Row(NamedTuple):
    operator: str
    findings: list[Filtered]
    entries: list[grid.Entry]
    groups: list[Group]
    worst: SweepFinding | None  # slowdown
    broken: list[str]  # where it fails, and where its result changes


def columns(sweep: Sweep) -> list[str]:
    return list(dict.fromkeys(column for pair in sweep.pairs for column in pair))


def rows(sweep: Sweep) -> list[Row]:
    """Return a row for each operator: the worst first, and those without a finding last."""
    found: dict[str, list[Group]] = defaultdict(list)
    for group in groups_of(sweep):
        found[group.operator].append(group)
    return [_row(sweep, operator, found.get(operator, [])) for operator in dict.fromkeys([*found, *sweep.operators])]


def _row(sweep: Sweep, operator: str, groups: list[Group]) -> Row:
    order = columns(sweep)
    ranked = {rank: each for rank, each in enumerate(sweep.findings) if each.operator == operator}
    screened = sweep.operators.get(operator) or [0] * len(sweep.pairs)
    entries = [
        _entry([each for each in ranked.values() if each.bad == bad], count, order)
        for (_, bad), count in zip(sweep.pairs, screened, strict=True)
    ]
    worst = next((each for each in ranked.values() if each.ratio), None)
    in_order = sorted(groups, key=lambda group: order.index(group.bad))
    first = {each.kind: each for each in reversed(ranked.values())}
    marks = [f"{mark} in {first[kind].bad}" for kind, mark in _MARKS.items() if kind in first]
    filtered = [_filtered(each, rank, order) for rank, each in ranked.items()]
    return Row(operator, filtered, entries, in_order, worst, marks)


def broken(sweep: Sweep) -> list[Topic]:
    """Return the new failures and the changed results, which matter more than any time."""

    def notice(group: Group) -> Notice:
        start, rest = parted(group.worst.note)
        return Notice(f"in {group.bad}, for {variant(group.worst)}: {start}", group.operator, rest=rest, joint=" ")

    groups = groups_of(sweep)
    found = (Topic(*names, tuple(notice(e) for e in groups if e.kind == kind)) for kind, names in _BROKEN.items())
    return [each for each in found if each.notices]


def commands(group: Group, sweep: Sweep, results: Results) -> list[str]:
    return [reproduce(each, sweep, results) for each in group.findings]


def _filtered(finding: SweepFinding, rank: int, order: Sequence[str]) -> Filtered:
    fixed = order.index(finding.fixed_in) if finding.fixed_in else 0
    ratio, shade = (units.ratio(finding), grid.shade(finding.ratio)) if finding.ratio else ("", "")
    return Filtered(rank, order.index(finding.bad), finding.kind, variant(finding), fixed, ratio, shade)


def _entry(findings: Sequence[SweepFinding], screened: int, order: Sequence[str]) -> grid.Entry:
    """Return the cell of some findings, the worst first. atlas.js draws it again from those that a filter leaves."""
    if not findings:
        return grid.Entry("", "·" if screened else "")
    worst = findings[0]
    _, *other_kinds = dict.fromkeys(each.kind for each in findings)
    remarks = [*(_MARKS[kind] for kind in other_kinds), *filter(None, [_fix(findings, order)])]
    if worst.ratio is None:
        return grid.Entry("failed", _MARKS[worst.kind], remarks)
    return grid.Entry(f"slower {grid.shade(worst.ratio)}", f"▲ {units.ratio(worst)}", remarks)


def _fix(findings: Sequence[SweepFinding], order: Sequence[str]) -> str:
    """Word a fix so that it is true of all these findings."""
    fixed = [each.fixed_in for each in findings if each.fixed_in]
    if len(fixed) < len(findings):
        return f"{len(fixed)} of {len(findings)} fixed" if fixed else ""
    return f"fixed {'by' if len(set(fixed)) > 1 else 'in'} {max(fixed, key=order.index)}"


def scope(results: Results) -> str:
    """Word what hardware the findings speak for."""
    column = next((each for each in results.columns if each.status == "ok"), None)
    if column is None:
        return ""
    kind, name = ("GPU", column.gpu) if column.gpu else ("CPU", column.cpu)
    return f"This speaks for one {kind} ({name}). Another takes other kernels, and will have other findings."

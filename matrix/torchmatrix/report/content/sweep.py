"""Words what a sweep found."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torchmatrix.analysis.sweep.groups import Group, groups_of
from torchmatrix.model import units
from torchmatrix.model.results import Results
from torchmatrix.model.sweep import Sweep, SweepFinding
from torchmatrix.report.content.table import Block, Marked, Sentences, Table

_WORST_NAMED = 3
_ON_A_SCREEN = {"slower": 10, "other": 3}
_SHORT = (("torch.nn.functional.", "F."), ("torch.", ""))


def short_name(operator: str) -> str:
    return next((short + operator[len(long) :] for long, short in _SHORT if operator.startswith(long)), operator)


def variant(finding: SweepFinding) -> str:
    return finding.case.removeprefix(finding.operator + "[").replace("] #", " #").removesuffix("]")


def answer(sweep: Sweep, results: Results) -> list[str]:
    """Return the answer, and then its details."""
    if not sweep.screened:
        return ["Nothing was screened."]
    groups = groups_of(sweep)
    slower = [each for each in groups if each.kind == "slower"]
    several = len(sweep.pairs) > 1
    where = "in some release than in the one before" if several else "in {1} than in {0}".format(*sweep.pairs[0])
    by = f"over {results.threshold:g}% slower {where}"
    count = len({each.operator for each in slower})
    said = [
        f"{count} of {units.count(len(sweep.operators), 'operator')} {'is' if count == 1 else 'are'} {by}."
        if count
        else f"No operator is confirmed {by}."
    ]
    named = [f"{short_name(g.operator)} {units.ratio(g.worst)}" + f" in {g.bad}" * several for g in slower]
    said += [f"Worst: {', '.join(named[:_WORST_NAMED])}."] if named else []
    for kind, what in (("fails", "began to fail"), ("result", "changed a result")):
        if operators := {each.operator for each in groups if each.kind == kind}:
            said.append(f"{units.count(len(operators), 'operator')} {what}.")
    said.append(f"{units.count(sweep.screened, 'case')} screened; one without a finding is not shown to be the same.")
    return [*_fastest(sweep), *said, *gaps(sweep)]


def gaps(sweep: Sweep) -> Iterator[str]:
    if sweep.unreached:
        yield f"{units.count(sweep.unreached, 'case')} not reached."
    if sweep.undecided:
        yield f"{units.count(sweep.undecided, 'suspect')} left undecided."


def _fastest(sweep: Sweep) -> list[str]:
    if len(sweep.totals) < 2:
        return []
    first, *others = sweep.totals
    calls = f"The calls of {sweep.like}"
    faster = [each for each in others if each.verdict == "faster"]
    if faster:
        best = min(faster, key=lambda each: each.seconds)
        # Each was judged against the first column only, so overlapping intervals leave the order open.
        near = [each.column for each in others if (each.low or 0) <= (best.high or 0) and each is not best]
        gain = f"{units.gain(best.ratio or 1)} faster than in {first.column}"
        rivals = f"; {units.listed(near)} may be as fast" if near else ""
        return [f"{calls} are fastest in {best.column}, {gain}{rivals}."]
    if all(each.verdict == "slower" for each in others):
        return [f"{calls} are fastest in {first.column}."]
    return [f"{calls} are not confirmed faster anywhere than in {first.column}."]


def fix(findings: Sequence[SweepFinding]) -> str:
    """Word where some variants are fixed, such as "2.4.0" or "2.4.0 (2 of 5)"."""
    counts = Counter(each.fixed_in for each in findings if each.fixed_in)
    return ", ".join(f"{name}" + f" ({n} of {len(findings)})" * (n < len(findings)) for name, n in counts.items())


def sentence(finding: SweepFinding) -> str:
    where = f"in {finding.bad} than in {finding.good}"
    return {
        "slower": f"{finding.case} is {units.ratio_with_interval(finding)} slower {where}.",
        "result": f"{finding.case} gives a different result {where}. {finding.note}",
        "fails": f"{finding.case} runs in {finding.good}, and fails in {finding.bad}: {finding.note}",
    }[finding.kind]


def blocks(sweep: Sweep, brief: bool) -> list[Block]:
    groups = groups_of(sweep)
    slower, others = ([each for each in groups if (each.kind == "slower") is wanted] for wanted in (True, False))
    shown = slower[: _ON_A_SCREEN["slower"]] if brief else slower
    told = others[: _ON_A_SCREEN["other"]] if brief else others
    return [
        totals(sweep),
        _slowdowns(_title("Confirmed slowdowns", shown, slower), shown),
        Sentences(_title("Changed results and new failures", told, others), [sentence(each.worst) for each in told]),
        troubles(sweep),
    ]


def totals(sweep: Sweep) -> Table:
    rows = [
        (e.column, units.seconds(e.seconds), units.ratio(e), units.interval(e), Marked(e.verdict or "base"))
        for e in sweep.totals
    ]
    title = f"The sum of {units.count(sweep.in_totals, 'call')}, replayed: no loader, optimizer or Python"
    return Table(title, ("column", "a step", "ratio", "interval", "verdict"), rows, (1, 2))


def troubles(sweep: Sweep) -> Sentences:
    return Sentences("Crashes and hangs", [f"{each.case} in {each.column}: {each.message}" for each in sweep.troubles])


def _title(title: str, shown: Sequence[Group], groups: Sequence[Group]) -> str:
    return title if len(shown) == len(groups) else f"{title}: {len(shown)} of {len(groups)}; --verbose has all"


def _slowdowns(title: str, groups: Sequence[Group]) -> Table:
    rows = [
        (
            short_name(each.operator),
            each.bad,
            units.ratio(each.worst),
            fix(each.findings),
            variant(each.worst) + f" and {len(each.findings) - 1} more" * (len(each.findings) > 1),
        )
        for each in groups
    ]
    return Table(title, ("operator", "in", "worst", "fixed in", "variants"), rows, (2,)).without_empty_columns()


def variants(group: Group) -> Table:
    """Return a group's findings, one to a row."""
    rows = [
        (
            variant(each),
            units.seconds(each.base_s),
            units.ratio(each),
            units.interval(each),
            each.fixed_in or "",
            " ".join(filter(None, [each.note, each.accepted and f"Accepted: {each.accepted}"])),
        )
        for each in group.findings
    ]
    what = {"slower": "Slower in {bad} than in {good}", "result": "Another result in {bad} than in {good}"}
    title = what.get(group.kind, "Runs in {good}, fails in {bad}").format(good=group.good, bad=group.bad)
    headers = ("variant", f"in {group.good}", "ratio", "interval", "fixed in", "note")
    return Table(title, headers, rows, (1, 2), (1, 3)).without_empty_columns()

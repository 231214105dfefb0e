"""Words the answer, in a sentence or two, and each case's story along the releases."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec.structs import astuple

from torchmatrix.analysis.index import BROKEN, Index, lead
from torchmatrix.model import units
from torchmatrix.model.answers import COUNTED
from torchmatrix.model.findings import Bisection, CaseBisection, Explanation, Findings
from torchmatrix.model.results import TOTAL, Comparison, Verdict
from torchmatrix.questions.answering import ALL
from torchmatrix.report.content import suites, sweep
from torchmatrix.report.content.answers import newest_passing, skipped, worst
from torchmatrix.report.content.comparisons import label, sentence
from torchmatrix.report.content.job_tables import is_told
from torchmatrix.report.content.programs import per_hour

WORST_NAMED = 3
_OUTCOMES = {
    "found": "The release was found.",
    "range": "The change lies within a range of releases.",
    "gradual": "The change is gradual: no release stands out.",
    "no-change": "The two ends do not differ.",
    "inconclusive": "The bisection is inconclusive.",
}


@dataclass(frozen=True)
class Headline:
    answer: str
    details: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.answer, *self.details))


def headline(findings: Findings, index: Index, told: Collection[tuple[str, str]] = ()) -> Headline:
    """`told` has each case and question whose details stand in a view of their own."""
    answer, *details = _job_answers(findings, told) or [
        *_changed_answers(index),
        *_verdicts(index),
        *newest_passing(index.results),
    ]
    return Headline(answer, (*details, *_troubles(index)))


def _job_answers(findings: Findings, told: Collection[tuple[str, str]]) -> list[str]:
    if bisection := findings.bisection:
        cases = sorted(bisection.cases, key=lambda case: case.outcome != bisection.outcome)
        said = []
        for case in cases:
            first, *rest = _headline_first(case)[: 1 if any(name == case.case for name, _ in told) else None]
            said += [first if _names_its_case(bisection, case) else f"{case.case}: {first}", *rest]
        return said or [_OUTCOMES[bisection.outcome]]
    if findings.sweep:
        return sweep.answer(findings.sweep, findings.results)
    if audit := findings.audit:
        return [audit.answer or f"The audit has {units.count(len(audit.findings), 'finding')}."]
    if findings.results.job == "explain" and (found := findings.explanation) and found.answer:
        return _headline_first(found)[: 1 if is_told(found, told) else None]
    return []


def _names_its_case(bisection: Bisection, case: CaseBisection) -> bool:
    return len(bisection.cases) == 1 or bool(case.steps or (case.whole and bisection.sought in COUNTED))


def _changed_answers(index: Index) -> Iterator[str]:
    """Yield what got worse besides the time, which matters more than a ratio."""
    for question in COUNTED:
        own = [each for each in worst(index.results) if each.question == question]
        cases, columns = (list(dict.fromkeys(getattr(each, name) for each in own)) for name in ("case", "column"))
        if own:
            yield f"{suites.got_worse(index, question, cases)} in {units.listed(columns, WORST_NAMED)}."


def _headline_first(found: CaseBisection | Explanation) -> list[str]:
    """Return an answer in two pieces: its headline, and all that follows."""
    first = found.headline or found.answer
    return [first, *filter(None, [found.answer[len(first) :].lstrip()])]


def _verdicts(index: Index) -> list[str]:
    counts = index.tally()
    compared = sum(counts.values())
    if not compared:
        checked = [each for each in index.results.answers if each.status != "unchecked"]
        warned = len({(each.category, each.message, each.file, each.line) for each in index.results.new_warnings})
        besides = f", besides {units.count(warned, 'new warning')}" * bool(warned)
        changed = [f"Nothing that was checked has got worse{besides}."] * (not worst(index.results))
        return changed if checked else [_checked_in_part(index) or "Nothing was compared."]
    if len(index.cases) == 1:
        leading = [each for each in index.leads.values() if each]
        if worst(index.results) and leading and leading[0].verdict == "slower":  # which matters less, and is told below
            return [f"It is also slower in {leading[0].column}: {units.ratio(leading[0])}.", *_accepted(index)]
        said = [text for each in leading for text in (sentence(each), _meaning(index, each)) if text]
        return [*said, *_accepted(index), *_slowed_later(index)]
    rest = f"{counts['faster']} faster, {counts['same']} the same, {counts['inconclusive']} inconclusive"
    never_run = set.intersection(*(set(skipped(index.results, column)) for column in index.columns[1:]))
    never_run |= {case for case in index.cases if suites.are_tests(index, [case])}
    if left := [case for case, each in index.leads.items() if each is None and case not in never_run]:
        rest += f", {len(left)} not compared"
    return [_how_many_slower(index, counts), rest + ".", *_worst(index), *_accepted(index), *_slowed_later(index)]


def _checked_in_part(index: Index) -> str:
    """Name the unchecked answers that rest on something. A case that fails at once has shown nothing."""
    broken = {cell.case for cell in index.results.cells if cell.status in BROKEN}
    begun = (each for each in index.results.answers if each.evidence.steps or each.case not in broken)
    titles = dict.fromkeys(ALL[each.question].title for each in begun if any(astuple(each.evidence)))
    return f"No question is settled: {units.listed([*titles])} could be checked only in part." if titles else ""


def _meaning(index: Index, comparison: Comparison) -> str:
    if (comparison.ratio is None and not comparison.more_s) or comparison.unlike:
        return comparison.note
    return per_hour(comparison) if index.cases[comparison.case].steps else ""


def _how_many_slower(index: Index, counts: dict[Verdict, int]) -> str:
    base, *others = index.columns
    if any(each.base != base for each in _slower(index)):
        base = "the first that runs them" if counts["slower"] > 1 else "the first that runs it"
    than = f"in {others[0]} than in {base}" if len(others) == 1 else f"than in {base}"
    if not counts["slower"]:
        # An undecided case may be slower, so the answer must not promise that none is.
        return f"No case is {'confirmed slower' if counts['inconclusive'] else 'slower'} {than}."
    cases = f"{counts['slower']} of {units.count(sum(counts.values()), 'case')}"
    where = "" if len(others) == 1 else " in some column"
    return f"{cases} {'is' if counts['slower'] == 1 else 'are'} slower{where} {than}."


def _slower(index: Index) -> list[Comparison]:
    return [each for case in index.ranked_cases() if (each := index.leads[case]) and each.verdict == "slower"]


def _worst(index: Index) -> list[str]:
    several = len(index.columns) > 2
    worst = _slower(index)[:WORST_NAMED]
    named = [f"{label(each)} {units.ratio(each)}" + (f" in {each.column}" if several else "") for each in worst]
    return [f"Worst: {', '.join(named)}."] if named else []


def _accepted(index: Index) -> list[str]:
    accepted = sum(bool(each.accepted) for each in _slower(index))
    return [f"{units.count(accepted, 'slowdown')} accepted."] if accepted else []


def _slowed_later(index: Index) -> list[str]:
    """Name the cases that lost an earlier gain, since the counts alone would pass them."""
    counted = {each.case for each in _slower(index)}
    cases = [
        case
        for case, comparisons in index.comparisons.items()
        if case not in counted and (step := lead(comparisons)) and step.verdict == "slower"
    ]
    return [f"Slower only than the column before: {units.listed(cases, WORST_NAMED + 1)}."] if cases else []


def _troubles(index: Index) -> list[str]:
    results = index.results
    changed = {each.case for each in results.comparisons if each.output == "different"}
    changed -= {each.case for each in worst(results)}
    cliffs = {cell.case for cell in results.cells if cell.cliff or any(part.cliff for part in cell.parts)}
    columns = [column.id for column in results.columns if column.status == "failed"]
    cases = {cell.case for cell in results.cells if cell.status in BROKEN and cell.column not in columns}
    cases -= {each.case for each in worst(results)} | {case for each in results.groups for case in each.cases}
    both = {case for each in results.groups if each.kind == "fails in both" for case in each.cases}
    sentences = [
        (changed, f"The result changed in {units.count(len(changed), 'case')}."),
        (cliffs, f"There is a cliff in {units.count(len(cliffs), 'case')}."),
        (columns, f"{'Column' if len(columns) == 1 else 'Columns'} {units.listed(columns)} failed."),
        (cases, f"{units.count(len(cases), 'case')} failed."),
        (both, f"{units.count(len(both), 'test')} failed in the baseline too."),
        (not results.complete, "The run is incomplete."),
    ]
    return [text for applies, text in sentences if applies]


def story(index: Index, case: str) -> str:
    """Return what adjacent columns say, such as "slower in 2.2.2 (2.10x), fixed in 2.4.0 (0.48x)"."""
    return ", ".join(f"{word} in {step.column} ({_part_and_ratio(step)})" for word, step in index.events(case))


def _part_and_ratio(comparison: Comparison) -> str:
    return units.ratio(comparison) if comparison.part == TOTAL else f"{comparison.part} {units.ratio(comparison)}"

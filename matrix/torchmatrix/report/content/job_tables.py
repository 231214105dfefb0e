"""The findings of bisect, explain and audit as tables and sentences, worded once for every format."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from torchmatrix.model import units
from torchmatrix.model.answers import TIME
from torchmatrix.model.findings import (
    Audit,
    Bisection,
    CaseBisection,
    Experiment,
    Explanation,
    Finding,
    Findings,
    LineMemory,
    ModuleMemory,
    Operator,
    Probe,
    Region,
    Sought,
    Step,
)
from torchmatrix.model.results import TOTAL
from torchmatrix.report.content import causes
from torchmatrix.report.content.table import Block, Marked, Sentences, Table

# Changes fall off quickly down the list, and explain.json keeps the rest.
OPERATORS_SHOWN = 8
_AGREES = 1.2
_WORTH_A_ROW = 0.005  # of a change in memory


def job_blocks(findings: Findings, brief: bool = False, told: Collection[tuple[str, str]] = ()) -> list[Block]:
    """With `brief`, an explanation is its answer alone. That is left out where its case and questions are `told`."""
    blocks: list[Block] = []
    if bisection := findings.bisection:
        blocks += [probes_table(case, bisection.sought) for case in bisection.cases]
        blocks.append(steps_table(bisection))
    for each in explanations(findings):
        repeated = is_said(findings, each, told)
        said = [each.answer] * (not repeated) if brief else overview(each, with_answer=not repeated)
        blocks += [Sentences(explanation_title(each), said), *([] if brief else explanation_blocks(each))]
    if audit := findings.audit:
        blocks += [regions_table(audit), audit_findings(audit)]
    return [block for block in blocks if block]


def is_told(explanation: Explanation, told: Collection[tuple[str, str]]) -> bool:
    return all((explanation.case, question) in told for question in explanation.questions)


def is_said(findings: Findings, explanation: Explanation, told: Collection[tuple[str, str]]) -> bool:
    """Return whether the headline or the views of the findings hold an explanation's answer."""
    return (findings.results.job == "explain" and explanation is findings.explanation) or is_told(explanation, told)


def probes_table(case: CaseBisection, sought: Sought) -> Table:
    is_sized = case.has_sizes and sought != "result"
    rows = [(probe.version, *_level(probe, is_sized), str(probe.order + 1), probe.message) for probe in case.probes]
    headers = ("release", "ratio" if is_sized else "answer", "interval", "order", "note")
    name = case.case if case.part == TOTAL else f"{case.case} ({case.part})"
    return Table(f"Releases tried: {name}", headers, rows, (1, 2, 3)).without_empty_columns()


def _level(probe: Probe, is_sized: bool) -> tuple[str, str]:
    if probe.ratio is None:
        return "not measured", units.MISSING
    if probe.ratio == probe.low == probe.high == 1 and not probe.order:
        return "good end", units.MISSING
    if not is_sized:
        return "same" if probe.ratio == 1 else "changed", units.MISSING
    return units.ratio(probe), units.MISSING if probe.low == probe.high else units.interval(probe)


def steps_table(bisection: Bisection) -> Table:
    several = len(bisection.cases) > 1
    rows = [
        (step.case if several else "", step.good, step.bad, *_size(step), ", ".join(step.between), step.fixed_in or "")
        for step in sorted(bisection.steps, key=lambda step: (step.case, -(step.share or 0)))
    ]
    headers = ("case", "good", "bad", "ratio", "interval", "share of the change", "not told apart", "fixed in")
    return Table("Where it changed", headers, rows, (3, 4, 5)).without_empty_columns()


def _size(step: Step) -> tuple[str, str, str]:
    bounded = step.ratio is not None and step.high is None
    return (
        ("at least " if bounded else "") + units.ratio(step),
        units.MISSING if step.low == step.high else units.interval(step),
        units.percent(step.share and min(step.share, 1.0)),
    )


def explanations(findings: Findings) -> list[Explanation]:
    return [findings.explanation, *findings.explanation.others] if findings.explanation else []


def explanation_title(explanation: Explanation) -> str:
    pair = f" from {explanation.base} to {explanation.column}" if explanation.base else ""
    return f"A closer look at {explanation.case or 'the case'}{pair}"


def overview(explanation: Explanation, *, with_answer: bool = True) -> list[str]:
    sentences = [explanation.answer] if with_answer and explanation.answer else []
    if explanation.ratio is not None:
        times = times_of(explanation)
        judged = f"{units.ratio_with_interval(explanation)}, {explanation.verdict}."
        sentences.append(f"Ratio: {judged}" if explanation.base_s is None else f"From {times}: {judged}")
    shares = {
        "in operators": explanation.operator_share,
        "in Python": explanation.python_share,
        "unexplained": explanation.unexplained_share,
    }
    if known := [f"{units.percent(share)} {name}" for name, share in shares.items() if share is not None]:
        sentences.append(f"Of the gap: {', '.join(known)}.")
    return sentences


def times_of(explanation: Explanation) -> str:
    threads = f" on {units.count(explanation.threads, 'thread')}" if explanation.threads else ""
    return f"{units.seconds(explanation.base_s)} to {units.seconds(explanation.column_s)}{threads}"


def explanation_blocks(explanation: Explanation, is_remedy_told: bool = False) -> list[Block]:
    helped = workarounds(explanation)
    blocks: list[Block] = [
        *memory_tables(explanation),
        *causes.tables(explanation),
        *profile_tables(explanation),
        *([] if is_remedy_told and len(helped.items) == 1 else [helped]),
        experiments(explanation),
        Sentences("Leads, not measured", explanation.leads),
        differences_table(explanation),
    ]
    return [block for block in blocks if block]


def reproducers(explanation: Explanation) -> Iterator[tuple[str, bool, str]]:
    """Yield each script with its title, and whether it is a short one."""
    for question, text in {explanation.reproducer_for: explanation.reproducer, **explanation.reproducers}.items():
        is_short = question != TIME or bool(explanation.reduced)
        title = f"A reproducer that needs torch alone ({question})" if is_short else "The whole case, as a script"
        if text:
            yield title, is_short, text


def memory_tables(explanation: Explanation) -> Iterator[Table]:
    """Yield the change by module, line and kind. Each table adds up to the change that was measured."""
    whole = sum(each.column_bytes - each.base_bytes for each in explanation.memory_kinds)

    def sizes(change: int) -> tuple[str, str]:
        return "+" * (change > 0) + units.size(change), units.percent(change / whole)

    def table(by: str, remark: str, named: Iterable[tuple[str, str, ModuleMemory | LineMemory]]) -> Table:
        changes = [(name, text, each.column_bytes - each.base_bytes) for name, text, each in named]
        kept = [each for each in changes if abs(each[2] / whole) >= _WORTH_A_ROW][:OPERATORS_SHOWN]
        rest = whole - sum(change for *_, change in kept)
        kept += [("the rest", "", rest)] * (bool(kept) and abs(rest / whole) >= _WORTH_A_ROW)
        rows = [(name, text, *sizes(change)) for name, text, change in kept]
        title = f"{sizes(whole)[0]}, by {by}"
        return Table(title, (by, remark, "change", "share"), rows, (2, 3)).without_empty_columns()

    if whole:
        yield table("module", "type", ((e.name or "the model itself", e.type, e) for e in explanation.memory_modules))
        yield table(
            "line", "code", ((f"{e.file}:{e.line}", e.text[:60], e) for e in explanation.memory_lines if e.line)
        )
        if kinds := explanation.memory_kinds[:-1] if explanation.memory_kinds[2:] else ():
            yield table("kind", "", ((each.name, "", each) for each in kinds))


def profile_tables(explanation: Explanation) -> Iterator[Table]:
    sides = (explanation.base or "base", explanation.column or "column")
    for title, noun, operators in (
        ("Operators", "operator", explanation.operators),
        ("GPU kernels", "kernel", explanation.kernels),
        ("Python functions", "function", explanation.python),
    ):
        headers = (noun, *sides, "change", "calls", "inside", "shapes")
        rows = [_operator_row(each) for each in operators[:OPERATORS_SHOWN] if each.is_supported]
        yield Table(f"{title}, by their own time", headers, rows, (1, 2, 3, 4), (1, 2, 5, 6)).without_empty_columns()


def _operator_row(operator: Operator) -> Sequence[str]:
    times = units.seconds(operator.base_s), units.seconds(operator.column_s), units.signed_seconds(operator.delta_s)
    inside = "" if operator.inside == operator.name else operator.inside
    return operator.name, *times, _calls(operator), inside, operator.shapes


def _calls(operator: Operator) -> str:
    before, after = (f"{round(calls, 2):g}" for calls in (operator.base_calls, operator.column_calls))
    if not operator.base_calls:
        return f"appeared: {after}" if operator.column_calls else ""
    if not operator.column_calls:
        return f"vanished: {before}"
    return after if before == after else f"{before} to {after}"


def workarounds(explanation: Explanation) -> Sentences:
    return Sentences("Measured workarounds", [_experiment(each) for each in explanation.experiments if each.workaround])


def experiments(explanation: Explanation) -> Sentences:
    return Sentences("Experiments", [_experiment(each) for each in explanation.experiments if not each.workaround])


def _experiment(experiment: Experiment) -> str:
    ratio = "" if experiment.ratio is None else f": the ratio is then {units.ratio_with_interval(experiment)}"
    sentences = [f"Tried {experiment.name}{ratio}.", experiment.summary or f"Effect: {experiment.effect}."]
    sentences += ["This was tried on the reproducer."] if experiment.on_reproducer else []
    # Last, and with no full stop, so that it can be copied.
    return " ".join([*sentences, f"How: {experiment.how}"] if experiment.how else sentences)


def differences_table(explanation: Explanation) -> Table:
    rows = [(each.name, each.base or units.MISSING, each.column or units.MISSING) for each in explanation.differences]
    return Table("What else differs", ("name", explanation.base or "base", explanation.column or "column"), rows)


def region_name(region: Region) -> str:
    return region.name or f"lines {region.start_line}-{region.end_line}"


def reading(region: Region) -> str:
    """Word a timer's trustworthiness. Two times far apart that are no fault of the timer's are noise."""
    shorter_s, longer_s = sorted((region.as_written_s, region.synchronized_s))
    return "misleading" if region.misleading else "noise" if longer_s > _AGREES * shorter_s else "sound"


def regions_table(audit: Audit) -> Table:
    rows = [
        (
            region_name(region),
            units.seconds(region.as_written_s),
            units.seconds(region.synchronized_s),
            Marked(reading(region)),
        )
        for region in audit.regions
    ]
    title = f"Timers of {audit.script or 'the script'} on {audit.device}"
    return Table(title, ("timer", "as written", "synchronized", "reading"), rows, (1, 2))


def place(finding: Finding) -> str:
    return f"{finding.file}, line {finding.line}" if finding.file else f"Line {finding.line}"


def audit_findings(audit: Audit) -> Sentences:
    return Sentences("Findings", [f"{place(each)}: {each.message} Fix: {each.fix}" for each in audit.findings])

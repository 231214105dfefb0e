"""issue.md: an explanation, ready to paste into PyTorch's tracker."""

from collections.abc import Iterator
from urllib.parse import quote

from torchmatrix.analysis.index import CHANGED
from torchmatrix.errors import InputError
from torchmatrix.model.findings import Explanation, Findings
from torchmatrix.privacy import scrubbed
from torchmatrix.report.content import environments, job_tables, units
from torchmatrix.report.content.table import Block, Sentences, Table
from torchmatrix.report.export import markup


def issue_markdown(findings: Findings) -> str:
    findings = scrubbed(findings)
    explanation = findings.explanation
    if explanation is None:
        raise InputError(f"The run {findings.name} has no explanation to file. Make one with `torchmatrix explain`.")
    evidence: tuple[Block, ...] = (
        *job_tables.profile_tables(explanation),
        job_tables.workarounds(explanation),
        job_tables.experiments(explanation),
        Sentences("Leads, not measured", explanation.leads),
        *_environment(findings, explanation),
    )
    return markup.document(
        [
            f"# {markup.escaped(_title(explanation))}",
            markup.escaped(explanation.answer),
            markup.table(_measurement(explanation)),
            _method(findings),
            *_releases(findings, explanation),
            *(["### Reproducer", markup.fenced(explanation.reproducer, "python")] if explanation.reproducer else []),
            *map(markup.block, evidence),
            "\n".join(_link(label, address) for label, address in explanation.links.items()),
        ]
    )


def _title(explanation: Explanation) -> str:
    case, base, column, ratio = explanation.case or "A case", explanation.base, explanation.column, explanation.ratio
    if explanation.verdict not in CHANGED or not ratio:
        return f"{case} in {column} against {base}: {explanation.verdict}"
    factor = max(ratio, 1 / ratio)
    amount = units.factor(factor) if factor >= 1.5 else f"{factor - 1:.0%}"
    return f"{case} is {amount} {explanation.verdict} in {column} than in {base}"


def _measurement(each: Explanation) -> Table:
    times = units.seconds(each.base_s), units.seconds(each.column_s)
    row = (each.case, *times, units.ratio(each), units.interval(each), each.verdict)
    return Table("", ("case", each.base, each.column, "ratio", "interval", "verdict"), [row], range(1, 5))


def _method(findings: Findings) -> str:
    tool = markup.escaped(f"torchmatrix {findings.results.version}")
    return f"Measured with {tool}: the two sides take turns, in new processes for each round."


def _releases(findings: Findings, explanation: Explanation) -> Iterator[str]:
    if bisection := findings.bisection:
        for case in bisection.cases:
            if case.case == explanation.case:
                yield f"### Releases\n\n{markup.escaped(case.answer)}"
                if case.probes:
                    yield markup.table(job_tables.probes_table(case, bisection.sought))


def _environment(findings: Findings, explanation: Explanation) -> Iterator[Table]:
    columns = {column.id: column for column in findings.results.columns}
    sides = {
        name: environments.settings(columns[name]) for name in (explanation.base, explanation.column) if name in columns
    }
    table = environments.side_by_side("Environment", sides, differing=False)
    yield table
    listed = {row[0] for row in table.rows}
    further = job_tables.differences_table(explanation)
    yield Table(further.title, further.headers, [row for row in further.rows if row[0] not in listed])


def _link(label: str, address: str) -> str:
    if not address.startswith("https://"):
        return markup.bullets([f"{label}: {address}"])
    text = markup.escaped(label).replace("]", r"\]")
    return f"- [{text}]({quote(address, safe=':/?#&=%+')})"

"""The report as one HTML file that needs nothing else."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup, escape

from torchmatrix.analysis.history import series
from torchmatrix.analysis.index import Index
from torchmatrix.model import units
from torchmatrix.model.findings import Findings
from torchmatrix.privacy import scrubbed
from torchmatrix.report.content import atlas, causes, commands, environments, fix, grid, history, job_tables, sweep
from torchmatrix.report.content.next_steps import next_steps
from torchmatrix.report.content.notices import Notice, Topic, frames
from torchmatrix.report.content.run_tables import CONFIDENCE
from torchmatrix.report.content.suites import worth_a_view
from torchmatrix.report.content.summary import summary
from torchmatrix.report.content.table import Table
from torchmatrix.report.content.text import printable
from torchmatrix.report.export.issue import has_finding, issue_markdown
from torchmatrix.report.html import charts, curves
from torchmatrix.report.html.case_view import case_view
from torchmatrix.report.html.evidence import evidence
from torchmatrix.resources import shipped

# Shown under the answer, in this order. The other topics follow the matrix.
_PRESSING = ("failures", "tests", "warnings", "results", "warned", "cliffs")
_IN_A_NOTEBOOK = 3


def anchor(case: str) -> str:
    """Return an id that stays the same from run to run, so that a link to a case outlives its report."""
    slug = re.sub(r"[^A-Za-z0-9_.]+", "-", case).strip("-")[:60]
    return f"case-{slug}" if slug == case else f"case-{slug}-{hashlib.sha256(ascii(case).encode()).hexdigest()[:6]}"


def with_code(sentence: str) -> Markup:
    """Return a sentence of ours with what it quotes between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(units=units, grid=grid, jobs=job_tables, charts=charts, curves=curves, causes=causes)
    templates.globals.update(confidence=CONFIDENCE, atlas=atlas, swept=sweep, commands=commands, fixed=fix)
    templates.globals.update(frames=frames)
    templates.filters.update(anchor=anchor, with_code=with_code)
    templates.tests["table"] = lambda block: isinstance(block, Table)
    return templates


def _page(template: str, **context: object) -> str:
    return printable(_templates().get_template(template).render(context)) + "\n"


def render_run(findings: Findings) -> str:
    said = summary(findings)
    index = said.index
    # With one case, the answers and its own tables say these.
    repeated = ("results", "memory") if len(index.cases) == 1 and (said.sign_offs or said.changes) else ()
    found = {topic.key: topic for topic in said.topics if topic.key not in repeated}
    pressing = (*_PRESSING, *("coverage", "saved") * (len(index.cases) == 1 and bool(said.sign_offs)))
    order = {column: position for position, column in enumerate(index.columns)}
    columns = sorted(findings.results.columns, key=lambda column: order[column.id])
    return _page(
        "fix.html" if findings.fix else "run.html",
        findings=findings,
        results=findings.results,
        index=index,
        headline=said.headline,
        sign_offs=said.sign_offs,
        changes=[(each, list(evidence(each))) for each in said.changes],
        told=said.told,
        tally=index.tally(),
        pressing=[found[key] for key in pressing if key in found],
        further=[topic for key, topic in found.items() if key not in pressing],
        case_notices=_by_case(list(found.values())) if len(index.cases) > 1 else {},
        cases=[] if findings.audit else [case_view(index, case, said.told) for case in worth_a_view(index)],
        several_hosts=len({case.host for case in index.cases.values() if case.host}) > 1,
        differences=environments.differences(columns),
        packages=environments.package_differences(columns),
        shared=environments.shared(columns),
        unshared=list(environments.unshared(columns)),
        next_steps=next_steps(findings, index, findings.name),
        tracker=issue_markdown(findings) if has_finding(findings) else "",
    )


def _by_case(found: Sequence[Topic]) -> dict[str, list[tuple[str, Notice]]]:
    notices = defaultdict(list)
    for topic in found:
        for notice in topic.notices:
            notices[notice.case].append((topic.title, notice))
    return notices


def render_history(runs: Sequence[Findings]) -> str:
    found = [each for each in series(runs) if each.notable]
    return _page(
        "history.html",
        answer=history.answer(runs, found),
        title=history.title,
        caveat=history.CAVEAT,
        dates=history.dates(runs),
        series=found,
        runs=history.runs_table(runs),
        threshold=runs[-1].results.threshold,
        next_steps=next_steps(runs[-1], Index(runs[-1].results), runs[-1].name),
        tracker="",
    )


def fragment(findings: Findings) -> str:
    """Return the answer and its tables for a notebook: no script, and no style that could reach the page around it."""
    said = summary(scrubbed(findings))
    tables = [each for each in said.blocks if isinstance(each, Table)]
    return _page("fragment.html", headline=said.headline, tables=tables, changes=said.changes[:_IN_A_NOTEBOOK])

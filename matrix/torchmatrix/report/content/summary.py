"""Gathers what is said of a run. The terminal, Markdown and HTML only lay it out."""

from dataclasses import dataclass

from torchmatrix.analysis.index import Index
from torchmatrix.model.findings import Findings
from torchmatrix.report.content import sweep
from torchmatrix.report.content.answers import SignOff, sign_offs
from torchmatrix.report.content.changes import Change, changes, shown
from torchmatrix.report.content.headline import Headline, headline
from torchmatrix.report.content.job_tables import job_blocks
from torchmatrix.report.content.notices import Topic, topics
from torchmatrix.report.content.run_tables import verdict_tables
from torchmatrix.report.content.table import Block


@dataclass(frozen=True)
class Summary:
    index: Index
    headline: Headline
    blocks: list[Block]  # the verdicts, then what the job found
    topics: list[Topic]
    sign_offs: list[SignOff]
    changes: list[Change]  # the worst first

    @property
    def told(self) -> set[tuple[str, str]]:
        return _told(self.changes)


def _told(found: list[Change]) -> set[tuple[str, str]]:
    return {(each.case, each.question) for change in found for each in change.answers}


def summary(findings: Findings, *, nested: bool = False, brief: bool = False) -> Summary:
    """Return all that is said of a run. `nested` and `brief` are as for the tables of verdicts."""
    index = Index(findings.results)
    if findings.sweep:
        found = [block for block in sweep.blocks(findings.sweep, brief) if block]
        return Summary(index, headline(findings, index), found, topics(index), [], [])
    verdicts = [] if findings.bisection or findings.audit else verdict_tables(index, nested=nested, brief=brief)
    worse = shown(changes(findings, index))
    blocks = [block for block in (*verdicts, *job_blocks(findings, brief, _told(worse))) if block]
    answers = [] if findings.bisection else sign_offs(findings.results)
    return Summary(index, headline(findings, index, _told(worse)), blocks, topics(index, worse), answers, worse)

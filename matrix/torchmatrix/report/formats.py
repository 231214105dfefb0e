"""Renders stored runs in the format that is asked for."""

from collections.abc import Sequence

from torchmatrix.errors import InputError
from torchmatrix.model.findings import Findings
from torchmatrix.privacy import scrubbed
from torchmatrix.report.export import csv, json, junit, markdown
from torchmatrix.report.html import pages

FORMATS = {"html": pages, "md": markdown, "csv": csv, "json": json, "junit": junit}


def render(format: str, runs: Sequence[Findings]) -> str:
    """Return one run's report, or the history of several runs' paired ratios."""
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if not runs:
        raise InputError("There is no run to report. Name at least one run folder.")
    if len(runs) > 1 and any(run.sweep for run in runs):
        raise InputError("A sweep has no history. Report one at a time.")
    module = FORMATS[format]
    clean = sorted(map(scrubbed, runs), key=lambda run: run.results.created)
    document: str = module.render_run(clean[0]) if len(clean) == 1 else module.render_history(clean)
    return document

"""Words what trips `--fail-on`, and writes the summary that a CI job shows."""

import os
from collections.abc import Collection

from torchmatrix.analysis.gate import offences, unsettled
from torchmatrix.analysis.sweep import groups
from torchmatrix.errors import TorchmatrixError
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import Results
from torchmatrix.model.sweep import Sweep
from torchmatrix.privacy import scrubber
from torchmatrix.report.content import sweep as sweep_words
from torchmatrix.report.content.comparisons import sentence, unsettled_sentence
from torchmatrix.report.content.text import one_line
from torchmatrix.report.formats import render

_MOST_SAID = 10


def tripped(results: Results, fail_on: Collection[str]) -> list[str]:
    """Return a sentence for each offence, the worst first. An empty list passes."""
    found = offences(results, fail_on)
    times = map(sentence, found.times)
    outputs = (f"{each.case} gives a different result in {each.column} than in {each.base}." for each in found.outputs)
    clean = scrubber()
    return [one_line(clean(offence)) for offence in (*times, *outputs)]


def not_vouched_for(results: Results, fail_on: Collection[str]) -> list[str]:
    """Return a sentence for each comparison that keeps the gate from passing, though it does not trip it."""
    return [one_line(unsettled_sentence(each)) for each in unsettled(results, fail_on)]


def sweep_gate(sweep: Sweep, fail_on: Collection[str]) -> tuple[list[str], list[str]]:
    """Return what trips the gate in a sweep, and what keeps it from passing."""
    found = [one_line(sweep_words.sentence(each)) for each in groups.offences(sweep, fail_on)]
    found[_MOST_SAID:] = [f"And {len(found) - _MOST_SAID} more."] * (len(found) > _MOST_SAID)
    gaps = list(sweep_words.gaps(sweep)) if fail_on else []
    return (found + gaps, []) if "undecided" in fail_on else (found, [] if found else gaps)


def write_step_summary(findings: Findings) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(render("md", [findings]) + "\n")
    except OSError as error:
        raise TorchmatrixError(
            f"Cannot append to GITHUB_STEP_SUMMARY={path}: {error.strerror}. Unset it, or name a writable file."
        ) from error

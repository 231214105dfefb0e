"""`--fail-on`, and the summary that a CI job shows."""

import os
from collections.abc import Collection

from torchmatrix.errors import TorchmatrixError
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import STARTUP_PARTS, Results
from torchmatrix.privacy import scrubber
from torchmatrix.report.formats import render
from torchmatrix.report.index import sentence, worst_first
from torchmatrix.report.text import one_line

_OFFENCES = {"slower": {"slower"}, "changed": {"slower", "faster", "different"}, "different": {"different"}}


def tripped(results: Results, fail_on: Collection[str]) -> list[str]:
    """A sentence for each offence, the worst first. An empty list passes."""
    offences = {offence for rule in fail_on for offence in _OFFENCES[rule]}
    gated = [
        each
        for each in results.comparisons
        if each.against != "previous" and each.part not in STARTUP_PARTS and not each.accepted
    ]
    times = [sentence(each) for each in sorted(gated, key=worst_first) if each.verdict in offences]
    # Every part of a case carries the same result check, which is one offence.
    outputs = dict.fromkeys(
        f"{each.case} gives a different result in {each.column} than in {each.base}."
        for each in gated
        if each.output in offences
    )
    clean = scrubber()
    return [one_line(clean(offence)) for offence in (*times, *outputs)]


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

"""Names parts, and words one comparison."""

from torchmatrix.model.results import LATER, TOTAL, Comparison
from torchmatrix.report.content import units


def part_name(part: str) -> str:
    return "later steps" if part == LATER else part


def label(comparison: Comparison) -> str:
    return comparison.case if comparison.part == TOTAL else f"{comparison.case} ({comparison.part})"


def sentence(comparison: Comparison) -> str:
    state = {"same": "the same in {} as in {}", "inconclusive": "inconclusive in {} against {}"}
    wording = state.get(comparison.verdict, comparison.verdict + " in {} than in {}")
    judged = wording.format(comparison.column, comparison.base)
    amount = "" if comparison.ratio is None else f": {units.ratio_with_interval(comparison)}"
    return f"{label(comparison)} is {judged}{amount}."


def unsettled_sentence(comparison: Comparison) -> str:
    if comparison.ratio is not None:
        return f"{sentence(comparison)} That is past the threshold, but unconfirmed; --resume goes on with it."
    return f"{label(comparison)} has no ratio in {comparison.column} against {comparison.base}. {comparison.note}"

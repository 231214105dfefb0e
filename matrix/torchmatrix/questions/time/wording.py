"""Words the ratios that answer for a pair's time."""

from collections.abc import Sequence

from torchmatrix.model import units
from torchmatrix.model.results import P50, P99, STEP, TOTAL, Comparison
from torchmatrix.questions.base import Pair

_OF_A_SERVER = {P50: "The median request (p50)", P99: "A slow request (p99)"}


def summary(pair: Pair, facts: Sequence[Comparison]) -> str:
    return " ".join(_sentence(pair, each) for each in facts)


def _sentence(pair: Pair, each: Comparison) -> str:
    if each.ratio is None:
        return each.note if not each.more_s else "No round was timed."
    whole = "The whole run" if pair.is_program else "It"
    whole = "The whole load" if pair.is_server else whole
    what = {STEP: "A step", TOTAL: whole, **_OF_A_SERVER}.get(each.part, f"The part {each.part}")
    said = f"{what} takes {units.ratio_with_interval(each)} as long"
    if each.verdict == "inconclusive":
        said += f" after {units.count(each.rounds, 'round')}, which is unconfirmed"
    if each.verdict == "faster":
        said += f": {units.gain(each.ratio)} faster"
    return f"{said}. {each.note}" if each.unlike or each.is_eager else f"{said}."

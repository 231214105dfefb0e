"""Is it slower? The rounds and their verdicts are in `measure/` and `analysis/`; this reads them."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from torchmatrix.analysis.gate import is_unsettled
from torchmatrix.analysis.index import CHANGED, lead
from torchmatrix.model import units
from torchmatrix.model.answers import TIME
from torchmatrix.model.results import STEP, TOTAL, Comparison, Results
from torchmatrix.questions.base import Found, Pair, Question

_TRIPS = {"slower": ("slower", "changed"), "faster": ("changed",), "inconclusive": ("undecided",), "same": ()}


class Time(Question):
    name = title = TIME
    page = "docs/method.md"
    words = ("slower", "changed", "undecided")

    def __init__(self) -> None:
        self._indexed: tuple[Results | None, dict[tuple[str, str], list[Comparison]]] = None, {}

    def answer(self, pair: Pair, gathered: Any, results: Results | None) -> Found:
        assert results is not None
        parts = [each for each in self._of_cell(results, pair) if each.counts]
        leading = lead(parts)
        if leading is None:
            failed = next((side for side in pair.sides if pair.failure(side)), None)
            return Found("unchecked", f"It fails in {failed}." if failed else "No round was timed.")
        gated = [each for each in parts if not each.accepted]
        threshold = next((case.threshold for case in results.cases if case.id == pair.case.id), results.threshold)
        blocks = {word for each in gated for word in _TRIPS["slower"] if is_unsettled(each, word, threshold)}
        status = "changed" if leading.verdict in CHANGED else "same" if leading.verdict == "same" else "unchecked"
        doubt = next((each for each in gated if each is not leading and is_unsettled(each, "slower", threshold)), None)
        return Found(
            status,  # type: ignore[arg-type]
            " ".join(
                map(functools.partial(_sentence, pair), filter(None, [leading, doubt if status == "same" else None]))
            ),
            is_worse=leading.verdict == "slower",
            trips=tuple(word for each in gated or parts for word in _TRIPS[each.verdict]),
            blocks=(*sorted(blocks), *[TIME] * ("slower" in blocks)),
            accepted="" if gated else leading.accepted,
            size=max((each.ratio or 1 for each in parts), default=None),
        )

    def _of_cell(self, results: Results, pair: Pair) -> Sequence[Comparison]:
        if self._indexed[0] is not results:
            self._indexed = results, defaultdict(list)
            for each in (each for each in results.comparisons if each.against != "previous"):
                self._indexed[1][each.case, each.column].append(each)
        return self._indexed[1].get((pair.case.id, pair.column), ())


def _sentence(pair: Pair, each: Comparison) -> str:
    what = {STEP: "A step", TOTAL: "The whole" if pair.is_program else "It"}.get(each.part, f"The part {each.part}")
    if each.ratio is None:
        return each.note if not each.more_s else "No round was timed."
    takes = f"{what} takes {units.ratio_with_interval(each)}"
    if each.verdict == "inconclusive":
        note = f" {each.note}" if each.unlike else ""
        return f"{takes} after {units.count(each.rounds, 'round')}, which is unconfirmed.{note}"
    said = {"slower": f"{takes}.", "faster": f"{takes}: {units.gain(each.ratio)} faster.", "same": f"{takes}."}[
        each.verdict
    ]
    return f"{said} {each.note}" if each.unlike or each.is_eager else said


QUESTION = Time()

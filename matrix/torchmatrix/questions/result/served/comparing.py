"""Runs a server under its load in both columns, and where anything differs, again in each."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import is_coarse, least_tolerance
from torchmatrix.portable.messages import Task
from torchmatrix.portable.served import LoadOrder, ModelCall, Response
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.served import models, responses
from torchmatrix.questions.result.served.fields import BODY, BYTES, STATUS, Number, name_of
from torchmatrix.questions.result.served.observed import ComparedAnswers, Doubt
from torchmatrix.questions.result.served.responses import Answers, Difference, Field

_MOST_NAMES = 8


class Run(NamedTuple):
    responses: Answers
    calls: Sequence[ModelCall]
    stamps_s: Sequence[float]
    unread: Sequence[str]


class Failed(Exception):
    """A further run has failed, where the first one did not."""


def compare(lab: Lab, pair: Pair, remedy: Task | None = None) -> ComparedAnswers:
    if pair.failures:
        return ComparedAnswers(doubt="fails")
    try:
        return _Comparison(lab, pair, remedy or {}).concluded()
    except Failed as failed:
        return ComparedAnswers(doubt="failed", error=str(failed)[:300])


class _Comparison:
    def __init__(self, lab: Lab, pair: Pair, remedy: Task) -> None:
        self._lab, self._pair, self._remedy = lab, pair, remedy
        self._base, self._column = map(self._run, pair.sides)
        coarsest = max((each["rounding"] for each in self._base.calls), default=0.0)
        self._rounding = least_tolerance(coarsest) * is_coarse(coarsest)
        self._varying: list[Field] = []
        self._calls = models.paired(self._base.calls, self._column.calls)
        self._differences = list(responses.differences(self._base.responses, self._column.responses, self._rounding))

    def concluded(self) -> ComparedAnswers:
        base, column = self._base, self._column
        found = ComparedAnswers(
            steps=len(base.responses.keys() & column.responses.keys()),
            requests=len(column.stamps_s),
            calls=len(self._calls),
            of_calls=len(column.calls),
            layers=len({each.model for each in self._calls}),
            of_layers=len({each["model"] for each in column.calls}),
            unread=tuple(sorted({*base.unread, *column.unread})),
        )
        if self._differences or any(each.error > each.floor for each in self._calls):
            found = self._settled(found)
        doubt = found.doubt or (None if self._calls or self._has_numbers() else "no evidence")
        doubt = "unread" if found.unread else doubt if found.steps else "other requests"
        inexact = (each.field for each in responses.differences(base.responses, column.responses, None))
        is_exact = all(each in self._varying for each in inexact) and not any(each.error for each in self._calls)
        return replace(found, is_exact=is_exact, doubt=None if found.divergences else doubt)

    def _run(self, column: str, is_disturbed: bool = False) -> Run:
        """Other releases may draw other numbers from one seed, so there the disturbed run has another seed too."""
        pair = self._pair
        builds = {(pair.log.columns[side].build, pair.log.columns[side].commit) for side in pair.sides}
        order = LoadOrder(keeps_responses=True, seed=int(is_disturbed and len(builds) > 1), has_fast_clock=is_disturbed)
        remedies = self._remedy.get("watch", {}) if column == pair.column else {}
        options: Task = {"load": order, "watch": remedies | {"answered": {"disturbs": is_disturbed}}}
        reply, stamps_s, error = self._lab.watch(pair.case, column, options)
        if error:
            raise Failed(error)
        answers = responses.answers([Response(*each) for each in reply["responses"]])
        return Run(answers, reply["watched"].get("answered") or [], stamps_s, reply["unread"])

    def _settled(self, found: ComparedAnswers) -> ComparedAnswers:
        """A difference counts if it is beyond what the baseline varies by, and shows again in a second run."""
        disturbed = self._run(self._pair.base, is_disturbed=True)
        allowed = models.tolerances(models.paired(self._base.calls, disturbed.calls))
        suspects = {each.model for each in self._calls if each.error > each.floor}
        erratic = sorted(model for model in suspects if math.isinf(allowed.get(model, math.inf)))
        beyond = _beyond(self._calls, allowed)
        changes, self._varying = self._sorted_out(self._differences, disturbed)
        in_bytes = [each for each in self._differences if each.field == (BYTES,)]
        divergences = self._confirmed(beyond, allowed, changes, disturbed) if beyond or changes else []
        doubts: dict[Doubt, Any] = {
            "by chance": beyond or changes,
            "models vary": erratic,
            "bytes": in_bytes,
            "other requests": any(each.request not in disturbed.responses for each in self._differences),
        }
        return replace(
            found,
            divergences=divergences,
            varying=tuple(dict.fromkeys(map(name_of, self._varying)))[:_MOST_NAMES],
            names=tuple(erratic[:_MOST_NAMES]),
            doubt=next((doubt for doubt, holds in doubts.items() if holds), None),
        )

    def _sorted_out(self, found: Sequence[Difference], disturbed: Run) -> tuple[list[Difference], list[Field]]:
        """Return the changes, and the fields that vary too much to tell. Bytes may differ by rounding alone."""
        spreads = responses.spreads(self._base.responses, disturbed.responses)
        changes, varying = [], {}
        for each in (each for each in found if each.request in disturbed.responses and each.field != (BYTES,)):
            spread = spreads[each.field]
            if spread.is_free(each):
                varying[each.field] = True
            elif each.sizes is None or each.sizes[0] > spread.allowed(each.sizes[1]):
                changes.append(each)
        return [each for each in changes if each.field not in varying or each.field == (STATUS,)], list(varying)

    def _confirmed(
        self, beyond: list[models.Paired], allowed: dict[str, float], changes: list[Difference], disturbed: Run
    ) -> list[Divergence]:
        base, again = self._base, self._run(self._pair.column)
        in_models = {each.model for each in _beyond(models.paired(base.calls, again.calls), allowed)}
        repeated, _ = self._sorted_out(
            list(responses.differences(base.responses, again.responses, self._rounding)), disturbed
        )
        in_fields = {each.field for each in repeated}
        beyond = [each for each in beyond if each.model in in_models]
        changes = [each for each in changes if each.field in in_fields]
        found = [models.divergence(beyond, allowed, self._column.stamps_s)] if beyond else []
        return [*found, self._divergence(changes)] if changes else found

    def _divergence(self, changes: Sequence[Difference]) -> Divergence:
        first, sizes = changes[0], changes[0].sizes
        where: dict[str, Any] = {"step": self._column.responses[first.request].number, "phase": "output"}
        if first.field == (STATUS,):
            return Divergence(kind="text", differs_in="status", before=first.old or "", after=first.new or "", **where)
        is_odd = any(isinstance(each, Number) and not math.isfinite(float(each)) for each in (first.old, first.new))
        return Divergence(
            kind="nan" if is_odd else "value" if sizes else "text",
            differs_in="response",
            parameter=name_of(first.field) or None,
            error=sizes and sizes[0] / sizes[1],
            **where,
        )

    def _has_numbers(self) -> bool:
        """Return whether something that looks like a result was compared. Beside what varies, a count is none."""
        varies = any(each[0] == BODY for each in self._varying)
        values = (each for answer in self._base.responses.values() for each in answer.values.items())
        compared = (value for place, value in values if place.field[0] == BODY and place.field not in self._varying)
        return any(isinstance(each, Number) and not (varies and each.is_whole) for each in compared)


def _beyond(calls: Sequence[models.Paired], allowed: dict[str, float]) -> list[models.Paired]:
    return [each for each in calls if each.error > allowed.get(each.model, math.inf)]

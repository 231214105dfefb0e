"""Compares two runs' responses to the same requests, in whatever order those came."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.portable.served import Response
from torchmatrix.questions.result.printed import MARGIN, is_same_number
from torchmatrix.questions.result.served.fields import Fields, Number, Place, fields

_MOST_VALUES = 300_000  # of a run; later responses are not compared
_RELATIVE, _ABSOLUTE, _OF_THE_LARGEST = 1e-3, 1e-5, 1e-4  # as for printed numbers
Field = tuple[str | int, ...]
Request = tuple[str, int]  # its digest, and how often it was sent before


class Answer(NamedTuple):
    number: int  # in its run, from 1
    values: Fields


Answers = dict[Request, Answer]


class Difference(NamedTuple):
    request: Request
    field: Field
    old: str | None  # None where the response lacks the value
    new: str | None

    @property
    def sizes(self) -> tuple[float, float] | None:
        """Return how far two finite numbers are apart, and the larger. Two whole numbers have no such distance."""
        old, new = self.old, self.new
        if not (isinstance(old, Number) and isinstance(new, Number)) or (old.is_whole and new.is_whole):
            return None
        distance = abs(float(old) - float(new))
        return (distance, max(abs(float(old)), abs(float(new)))) if math.isfinite(distance) else None


class Spread(NamedTuple):
    """How far a field varies in the baseline itself."""

    absolute: float = 0.0
    relative: float = 0.0

    def allowed(self, size: float) -> float:
        return MARGIN * min(self.absolute, self.relative * size)

    def is_free(self, found: Difference) -> bool:
        """Return whether it varies so much that this difference says nothing."""
        if found.sizes is None:
            return MARGIN * self.relative > 1 / 2
        return self.allowed(found.sizes[1]) > found.sizes[1] / 2


def answers(responses: Sequence[Response]) -> Answers:
    found: Answers = {}
    sent, room = Counter[str](), _MOST_VALUES
    for number, response in enumerate(responses, 1):
        if room <= 0:
            break
        answer = found[response.request, sent[response.request]] = Answer(number, fields(response))
        sent[response.request], room = sent[response.request] + 1, room - len(answer.values)
    return found


def differences(base: Answers, column: Answers, rounding: float | None) -> Iterator[Difference]:
    """Yield the values that differ by more than the models' `rounding` allows, or with None by anything."""
    for request in (each for each in column if each in base):
        olds, news = base[request].values, column[request].values
        largest = _largest(olds) if olds != news else {}
        for place in {**news, **olds} if olds != news else ():
            old, new = olds.get(place), news.get(place)
            if old != new and not (rounding is not None and _is_near(old, new, largest[place.field], rounding)):
                yield Difference(request, place.field, old, new)


def spreads(base: Answers, again: Answers) -> dict[Field, Spread]:
    found: dict[Field, Spread] = defaultdict(Spread)
    for each in differences(base, again, None):
        distance, size = each.sizes or (math.inf, 1.0)
        known = found[each.field]
        found[each.field] = Spread(max(known.absolute, distance), max(known.relative, distance / (size or 1.0)))
    return found


def _largest(values: dict[Place, str]) -> dict[Field, float]:
    found: dict[Field, float] = defaultdict(float)
    for place, value in values.items():
        if isinstance(value, Number) and math.isfinite(float(value)):
            found[place.field] = max(found[place.field], abs(float(value)))
    return found


def _is_near(old: str | None, new: str | None, largest: float, rounding: float) -> bool:
    if not (isinstance(old, Number) and isinstance(new, Number)):
        return False
    return is_same_number(old, new, _RELATIVE, max(_ABSOLUTE, largest * max(_OF_THE_LARGEST, rounding)))

"""Gives each divergence the line of the user's code that it belongs to."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import BACKWARD, UPDATE
from torchmatrix.questions.base import Pair
from torchmatrix.questions.result.lockstep import Lockstep


def placed(pair: Pair, found: Lockstep, divergences: Sequence[Divergence]) -> Iterator[Divergence]:
    """Yield them with the line that first calls their layer, the optimizer, or the loss's backward()."""
    places = {name: place for _, report in found.reports for name, place in report.get("places", {}).items()}
    for each in divergences:
        is_outside = each.module is None and (each.is_loss or each.phase == "backward")
        name = UPDATE if each.phase == "update" else BACKWARD if is_outside else each.module
        if name is not None and (place := places.get(name)):
            each = replace(each, file=pair.case.short_name(place[0]), line=place[1])
        yield each

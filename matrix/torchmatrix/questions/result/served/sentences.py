"""Words what was compared of a server's responses and models, and what was not."""

from collections.abc import Iterator, Sequence

from torchmatrix.model import units
from torchmatrix.model.answers import Divergence
from torchmatrix.questions.base import Pair
from torchmatrix.questions.result.served.observed import ComparedAnswers
from torchmatrix.questions.result.wording import percent, sentence

_DOUBTS = {
    "fails": "It fails in {column}.",
    "failed": "It failed while it was compared: {error}.",
    "unread": "Responses over {unread} cannot be read, and were not compared.",
    "other requests": "The load sends other requests in each run, so their responses cannot be compared. Seed it.",
    "bytes": "Some responses differ, and are binary or too large to compare by their numbers.",
    "models vary": "What {names} returns differs, and varies in the baseline itself. Seed the server, or call eval().",
    "no evidence": "It calls no model that could be compared, and its responses hold no number that repeats.",
    "by chance": "A difference in one run did not show in a second one.",
}


def summary(pair: Pair, found: ComparedAnswers, changes: Sequence[Divergence]) -> str:
    if changes:
        agree = [f"Its models agree in {units.count(found.calls, 'call')}."] * bool(found.calls and not found.names)
        return " ".join([*map(_change, changes), *agree * (changes[0].phase == "output")])
    if found.doubt is None:
        return " ".join([_agreement(found), *_limits(found)])
    said = _DOUBTS[found.doubt].format(
        column=pair.failures[0].column if pair.failures else "",
        error=found.error.rstrip("."),
        unread=units.listed(found.unread),
        names=units.listed(found.names),
    )
    agrees = found.calls and not found.names and found.doubt != "by chance"
    return f"{said} Its models agree in {units.count(found.calls, 'call')}." if agrees else said


def _change(found: Divergence) -> str:
    if found.phase != "output":
        return sentence(found).replace(f"of step {found.step}", f"for request {found.step}", 1)
    if found.differs_in == "status":
        before, after = ("no answer" if each == "0" else f"status {each}" for each in (found.before, found.after))
        return f"Request {found.step} gets {after} in {found.column}, and {before} in {found.base}."
    what = f"In the response to request {found.step}, `{found.parameter}`"
    what = what if found.parameter else f"The response to request {found.step}"
    if found.kind == "nan":
        return f"{what} has NaN or infinity in one column only."
    return f"{what} differs by {percent(found.error)}." if found.error else f"{what} has another value."


def _agreement(found: ComparedAnswers) -> str:
    said = "Identical" if found.is_exact else "Equal up to rounding"
    said += f" in {found.steps} of {units.count(found.requests, 'response')}"
    return f"{said}, and in {units.count(found.calls, 'call')} of its models." if found.calls else f"{said}."


def _limits(found: ComparedAnswers) -> Iterator[str]:
    if found.varying:
        names = [f"`{each}`" if each else "part of the body" for each in found.varying]
        yield f"Left out, since it varies in the baseline itself: {units.listed(names)}."
    if not found.of_calls:
        yield "It calls no model that could be followed."
    elif found.calls < found.of_calls:
        yield f"{units.count(found.of_calls - found.calls, 'call')} had no partner in the baseline, or gave no tensor."

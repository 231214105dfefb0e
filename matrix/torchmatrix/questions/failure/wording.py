"""Words whether a case runs, where it fails, and its first new warning."""

import re
from typing import TypeVar

from msgspec.structs import replace

from torchmatrix.model import units
from torchmatrix.model.answers import SavedFile
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Pair, place
from torchmatrix.questions.failure.facts import Runs, is_same_error

Cause = TypeVar("Cause")
_LONGEST_WARNING = 160
_LONG_ERROR = 300


def summary(pair: Pair, facts: Runs) -> str:
    before, after, warnings, hides, went_on = facts
    if before and after:
        said = f"It fails in both columns. {_failed(pair, before)}"
        return said if is_same_error(before, after) else f"{said} {_failed(pair, after)}"
    if after:
        return "Another error hides it. " * hides + _failed(pair, after)
    if before:
        return f"It runs in {pair.column}{_how_far(pair)}. {_failed(pair, before)}"
    said = f"Yes{_how_far(pair)}"
    for first in warnings[:1]:
        text = f"{place(first.file, first.line)}: {first_sentence(first.message)}"
        said += f", with {units.count(len(warnings), 'new warning')}. {text}"
    later = (
        " Its later code has not been run."
        if pair.check(pair.column).stopped and not (went_on or pair.is_server)
        else ""
    )
    return f"{said.rstrip('.')}.{later}"


def first_sentence(text: str) -> str:
    sentence = re.split(r"(?<=[a-z)`'\"]\.)\s", text, maxsplit=1)[0]
    return sentence if len(sentence) <= _LONGEST_WARNING else sentence[:_LONGEST_WARNING].rpartition(" ")[0] + " ..."


def parted(error: str) -> tuple[str, str]:
    """Return a long error's first sentence and its rest, and a short one whole."""
    if len(error) <= _LONG_ERROR:
        return error, ""
    start = first_sentence(error)
    return start, error[len(start.removesuffix(" ...")) :].strip()


def shortened(cause: Cause) -> Cause:
    """Return why a case no longer runs, without its code and with only the start of a long error."""
    if isinstance(cause, Ended):
        return replace(cause, message=parted(cause.message)[0], code="")
    return replace(cause, error=parted(cause.error)[0]) if isinstance(cause, SavedFile) else cause


def at(ended: Ended) -> str:
    return f" at {place(ended.file, ended.line)}" + f", `{ended.code}`" * bool(ended.code) if ended.file else ""


def _failed(pair: Pair, ended: Ended) -> str:
    # Without a step in any column, it may have steps that were not seen, as in a process that it starts.
    is_at_once = not pair.check(ended.column).steps and any(pair.check(side).steps for side in pair.sides)
    step = pair.step_word
    when = f", after {step} {ended.step}" if ended.step else f", before its first {step}" * is_at_once
    when = f" in process {ended.process}" * (ended.process is not None) + when
    verb = "times out" if ended.status == "timeout" else "fails"
    stop = "." * (not ended.message.endswith("."))
    return f"{ended.column} {verb}{at(ended)}{when * pair.is_program}: {ended.message}{stop}"


def _how_far(pair: Pair) -> str:
    check = pair.check(pair.column)
    if pair.is_server:
        return f", for {units.count(check.steps, 'request')}" if check.steps else ", under its load"
    return f", for its first {units.count(check.steps, 'step')}" if check.stopped else ", to its end" * pair.is_program

"""Compares what two columns printed, without the times, and without what a second process of the baseline varies."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.names import LEFT_OUT
from torchmatrix.portable.tolerances import is_near

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_VALUE = re.compile(rf"(?<![\w.])(?:{_NUMBER}|[-+]?(?:nan|inf))(?![\w.]*\w)", re.I)
_NOT_FINITE = re.compile(r"(?<![\w.])[-+]?(nan|inf)\b", re.I)
_OF_SPEED = (
    r"(?<![a-z])(?:\w*time\w*|timing|elapsed|took|\w*seconds?|throughput|speed\w*|latency|fps|eta|pid"
    r"|mem\w*|mfu|\w+_per_sec\w*|\w+_m?s)"
)
# Numbers that are about speed or the machine, and not about what was computed.
_NO_RESULT = re.compile(
    rf"{_NUMBER}(?=\s*(?:[nµμum]?s|secs?|seconds|min|[KMGT]i?B|[KMGT]?FLOPs?|[a-z]*/s(?:ec)?|s/\w+)\b)"
    rf"|\d{{4}}-\d\d-\d\d[-_T\d]*|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?|0x[0-9a-f]{{6,}}|\d+\.\d+\.\d+\S*|\S*(?:torchmatrix|-packages/)\S*"
    rf"|(?P<word>{_OF_SPEED}\b[^\d,;|]{{0,12}}?){_NUMBER}",
    re.I,
)
_OF_THE_MACHINE = re.compile(
    r"\d%\||(?<![a-z])(?:version|threads?|available|cudnn|mkl\w*)(?![a-z])|\b(?:(?:py)?torch|cuda|python|numpy)\W{1,3}\d",
    re.I,
)
_RELATIVE = 1e-3  # a script's numbers have been through many roundings
_AFTER_DRIFT = 2e-2  # where the columns have run on by themselves
_ABSOLUTE = 1e-5  # below this, a printed number is most often itself an error of rounding


class Line(NamedTuple):
    text: str
    step: int
    file: str = ""
    line: int = 0

    @property
    def is_not_finite(self) -> bool:
        return bool(_NOT_FINITE.search(self.text))


class Printed(NamedTuple):
    compared: int = 0  # lines that hold a result
    varying: int = 0
    is_exact: bool = True
    old: Line | None = None  # this and the next are the first difference
    new: Line | None = None

    @property
    def differs(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_not_finite(self) -> bool:
        old, new = (bool(each and each.is_not_finite) for each in (self.old, self.new))
        return old != new

    def divergence(self) -> Divergence | None:
        if (line := self.new or self.old) is None:
            return None
        return Divergence(
            kind="nan" if self.is_not_finite else "text",
            phase="output",
            differs_in="line",
            before=self.old.text.strip() if self.old else "",
            after=self.new.text.strip() if self.new else "",
            step=line.step,
            file=line.file or None,
            line=line.line or None,
        )


def compare_printed(
    base: Sequence[Line], column: Sequence[Line], again: Sequence[Line] | None = None, drifts_from: float = math.inf
) -> Printed:
    """Compare the lines. `again` are those of the baseline's second process."""
    base, column = _results(base), _results(column)
    unsure = _varying(base, _results(again)) if again is not None else {}
    if newly := newly_not_finite(base, column):
        return newly
    pairs = list(_aligned(base, column))
    if Counter(each.text for each in base) == Counter(each.text for each in column):
        pairs = [(at, each, each) for at, each in enumerate(base)]  # threads print in any order
    forms = {_form(base[at].text) for at, places in unsure.items() if places is None}
    compared, is_exact = 0, True
    for at, old, new in pairs:
        skipped = unsure.get(at, set()) if at is not None else set()
        if skipped is None or (not (old and new) and _may_come_and_go(old or new, forms)):  # type: ignore[arg-type]
            continue
        if not (old and new) or not _is_close(
            old.text, new.text, skipped, _AFTER_DRIFT if new.step > drifts_from else _RELATIVE
        ):
            return Printed(compared, len(unsure), False, old, new)
        values = len(_VALUE.findall(old.text))
        compared += values > len(skipped) if values else LEFT_OUT not in old.text
        is_exact = is_exact and (old.text == new.text or bool(skipped))
    return Printed(compared, len(unsure), is_exact)


def newly_not_finite(base: Sequence[Line], column: Sequence[Line]) -> Printed | None:
    """Return the first line with a NaN or an infinity, of a form that never has one in the other column."""
    for own, other in ((column, base), (base, column)):
        known = {_form(each.text) for each in other if each.is_not_finite}
        for at, odd in enumerate(own):
            if odd.is_not_finite and _form(odd.text) not in known:
                alike = [each for each in other if _form(each.text) == _form(odd.text)]
                if alike:
                    partner = alike[min(len(alike) - 1, sum(_form(each.text) == _form(odd.text) for each in own[:at]))]
                    return Printed(0, 0, False, *((partner, odd) if own is column else (odd, partner)))
    return None


def _results(lines: Sequence[Line]) -> list[Line]:
    def left_out(found: re.Match[str]) -> str:
        return (found["word"] or "") + LEFT_OUT

    kept = (each for each in lines if not _OF_THE_MACHINE.search(each.text))
    return [each._replace(text=_NO_RESULT.sub(left_out, each.text)) for each in kept]


def _varying(base: Sequence[Line], again: Sequence[Line]) -> dict[int, set[int] | None]:
    """Return, by the baseline's line, the places of the values that vary; None where its words do."""
    found: dict[int, set[int] | None] = {}
    by_form: dict[str, set[int]] = {}
    for at, old, new in _aligned(base, again):
        if at is not None and old and (new is None or _form(old.text) != _form(new.text)):
            found[at] = None
        elif old and new:
            values = enumerate(zip(_VALUE.findall(old.text), _VALUE.findall(new.text), strict=True))
            by_form.setdefault(_form(old.text), set()).update(p for p, pair in values if not _is_near(*pair, _RELATIVE))
    return {at: places for at, each in enumerate(base) if (places := by_form.get(_form(each.text)))} | found


def _may_come_and_go(line: Line, varying_forms: set[str]) -> bool:
    """Return whether a line that one column lacks may be one that is printed every few seconds."""
    return LEFT_OUT in line.text or _form(line.text) in varying_forms


def _form(text: str) -> str:
    """Return a line without its values, and without the spaces that pad them."""
    return "".join(_VALUE.sub("#", text).split())


def _aligned(base: Sequence[Line], column: Sequence[Line]) -> Iterator[tuple[int | None, Line | None, Line | None]]:
    """Yield the lines that answer to each other, each with its place in the baseline."""
    before, after = ([_form(each.text) for each in lines] for lines in (base, column))
    for _, old, old_end, new, new_end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for offset in range(max(old_end - old, new_end - new)):
            at = old + offset if old + offset < old_end else None
            yield at, None if at is None else base[at], column[new + offset] if new + offset < new_end else None


def _is_close(old: str, new: str, skipped: set[int], relative: float) -> bool:
    values = enumerate(zip(_VALUE.findall(old), _VALUE.findall(new), strict=False))
    return _form(old) == _form(new) and all(at in skipped or _is_near(*pair, relative) for at, pair in values)


def _is_near(old: str, new: str, relative: float) -> bool:
    if old == new or not all(re.search(r"\d", text) for text in (old, new)):
        return old.lower() == new.lower()
    if all(text.lstrip("+-").isdigit() for text in (old, new)) and relative == _RELATIVE:
        return int(old) == int(new)
    return is_near(float(old), float(new), relative, max(_ABSOLUTE, 1.01 * _last_place(old)))


def _last_place(text: str) -> float:
    digits, _, exponent = text.lower().partition("e")
    decimals = len(digits.partition(".")[2].lstrip()) if digits.partition(".")[2].strip("0") else 4
    return 10.0 ** min(300, int(exponent or 0) - decimals)

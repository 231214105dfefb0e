"""Compares the lines of two columns. What further processes of one column vary, such as a time, gives the tolerance."""

import bisect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.names import LEFT_OUT
from torchmatrix.portable.tolerances import is_near

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_VALUE = re.compile(
    rf"(?<![\w.])[-+]?(?:{_NUMBER}|(?:nan|inf|infinity)\b)|(?<=[a-z_])-?\d+\.\d+(?:e[-+]?\d+)?", re.I | re.A
)
_NOT_FINITE = re.compile(r"(?<![\w.])[-+]?(nan|inf)\b", re.I)
# By their notation: dates, times of day, addresses, versions, unique names, sizes in bytes and devices.
_NO_RESULT = re.compile(
    r"(?<![\d.])(?:\d{4}[-/]\d\d[-/]\d\d(?:[-_T][-_\d]+)?|\d\d/\d\d/\d{4}|20\d{6}[-_T]?\d{4,6}"
    r"|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?![\d.])|0x[0-9a-f]{6,}|\d+\.\d+\.\d+[\w.+]*"
    rf"|{_NUMBER}\s*[KMGT]i?B\b)|(?<![\w./-])[\w./-]*(?:/torchmatrix|-packages/)[\w./-]*|/tmp\w{{8}}\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}\b|\b(?:cpu|cuda|mps)\b(?::\d+)?"
)
_OF_A_TENSOR = re.compile(r",\s*(?:grad_fn=<[^>]*>|device='[^']*')")
_IN_BRACKETS = re.compile(r"\[(?:[^\]]|\]+,?\s*\[)*")  # rows that follow each other belong together
_RELATIVE = 1e-3  # a script's numbers have been through many roundings
AFTER_DRIFT = 2e-2  # where the columns have run on by themselves
_ABSOLUTE = 1e-5  # below this, a printed number is most often itself an error of rounding
_OF_THE_LARGEST = 1e-4  # an element is as exact as its tensor
MARGIN = 8  # spreads. With three values in each column, chance goes beyond that twice in 10,000 times
_SHOWN = 200  # characters of a line


class Line(NamedTuple):
    text: str
    step: int
    file: str = ""
    line: int = 0
    is_foreign: bool = False  # the words are a library's, which may say other things in another release
    is_ordered: bool = False  # no other thread or process was started before it
    process: int | None = None  # where there are several

    @property
    def is_not_finite(self) -> bool:
        return bool(_NOT_FINITE.search(self.text))


Lines = Sequence[Line]


class Printed(NamedTuple):
    compared: int = 0  # lines that hold a result
    varying: int = 0
    is_exact: bool = True
    old: Line | None = None  # this and the next are the first difference
    new: Line | None = None
    may_vary: bool = False  # further processes of the column may show that it is none

    @property
    def differs(self) -> bool:
        return bool(self.old or self.new)

    @property
    def is_not_finite(self) -> bool:
        old, new = (bool(each and each.is_not_finite) for each in (self.old, self.new))
        return old != new

    @property
    def error(self) -> float | None:
        """Return the largest relative difference of the two lines' numbers, if their words are the same."""
        if not (self.old and self.new) or _form(self.old.text) != _form(self.new.text) or self.is_not_finite:
            return None
        pairs = zip(_numbers(self.old), _numbers(self.new), strict=True)
        return max((_relative(pair) for pair in pairs if all(map(math.isfinite, pair))), default=None)

    def divergence(self) -> Divergence | None:
        if (line := self.new or self.old) is None:
            return None
        before, after = (each.text.strip() if each else "" for each in (self.old, self.new))
        start = 0
        if max(len(before), len(after)) > _SHOWN:
            common = next((at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), 0)
            start = max(0, common - _SHOWN // 2)
        return Divergence(
            kind="nan" if self.is_not_finite else "text",
            phase="output",
            differs_in="line",
            before=before[start : start + _SHOWN],
            after=after[start : start + _SHOWN],
            step=line.step,
            process=line.process,
            file=line.file or None,
            line=line.line or None,
        )


def compare_printed(
    base: Lines,
    column: Lines,
    bases: Sequence[Lines] = (),
    columns: Sequence[Lines] = (),
    drifts_from: float = math.inf,
) -> Printed:
    """Compare the lines. `bases` and `columns` are those of further processes, of which the last has a fast clock."""
    olds, news = _plain([base, *bases], [column, *columns])
    if newly := newly_not_finite(olds[0], news[0]):
        return newly
    old_forms, new_forms = ([_by_form(lines) for lines in runs] for runs in (olds, news))
    order = {id(each): at for lines in (olds[0], news[0]) for at, each in enumerate(lines)}
    found = [
        _of_form([each[form] for each in old_forms], [each[form] for each in new_forms], drifts_from)
        for form in {**old_forms[0], **new_forms[0]}
    ]
    counts = sum(each.compared for each in found), sum(each.varying for each in found)
    differing = sorted((each for each in found if each.differs), key=lambda each: order[id(each.new or each.old)])
    if not differing:
        moved = _out_of_order(olds, news, [*old_forms, *new_forms])
        return (
            Printed(*counts, False, *moved, may_vary=True)
            if moved
            else Printed(*counts, all(each.is_exact for each in found))
        )
    first = next((each for each in differing if not each.may_vary), differing[0])
    old, new = first.old, first.new
    if not (old and new):  # other words, rather than one line less and one more
        old = old or next((each.old for each in differing if not each.new), None)
        new = new or next((each.new for each in differing if not each.old), None)
    return Printed(*counts, False, old, new, first.may_vary)


def newly_not_finite(base: Lines, column: Lines) -> Printed | None:
    """Return the first line with a NaN or an infinity, of a form that never has one in the other column."""
    for own, other in ((column, base), (base, column)):
        known = {_form(each.text) for each in other if each.is_not_finite}
        for at, odd in enumerate(own):
            if odd.is_not_finite and _form(odd.text) not in known:
                alike = [each for each in other if _form(each.text) == _form(odd.text)]
                if alike:
                    partner = alike[min(len(alike) - 1, sum(_form(each.text) == _form(odd.text) for each in own[:at]))]
                    return Printed(0, 0, False, *((partner, odd) if own is column else (odd, partner)))
                known.add(_form(odd.text))
    return None


def without_notation(text: str) -> str:
    return _NO_RESULT.sub(LEFT_OUT, _OF_A_TENSOR.sub("", text))


def _plain(olds: Sequence[Lines], news: Sequence[Lines]) -> list[list[list[Line]]]:
    """Return each column's runs without what is no result by its notation, or is a word that the baseline varies."""
    cleaned = lru_cache(maxsize=None)(without_notation)
    sides = [[[each._replace(text=cleaned(each.text)) for each in run] for run in runs] for runs in (olds, news)]
    varying = {place for again in sides[0][1:] for place in _varying_words(sides[0][0], again)}

    def without_words(line: Line) -> Line:
        words = line.text.split()
        kept = (LEFT_OUT if (_frame(line), at) in varying else word for at, word in enumerate(words))
        return (
            line._replace(text=" ".join(kept))
            if any((_frame(line), at) in varying for at in range(len(words)))
            else line
        )

    return [[list(map(without_words, run)) for run in runs] for runs in sides] if varying else sides


def _frame(line: Line) -> tuple[str, int, int]:
    return line.file, line.line, len(line.text.split())


def _varying_words(base: Lines, again: Lines) -> Iterator[tuple[tuple[str, int, int], int]]:
    """Yield the places of the words that differ, in the lines whose form only one of two processes has."""
    forms = [{_form(each.text) for each in lines} for lines in (base, again)]
    others: dict[tuple[str, int, int], list[Line]] = defaultdict(list)
    for each in reversed(again):
        if _form(each.text) not in forms[0]:
            others[_frame(each)].append(each)
    for each in base:
        if _form(each.text) not in forms[1] and others[_frame(each)]:
            words = enumerate(zip(each.text.split(), others[_frame(each)].pop().text.split(), strict=True))
            yield from ((_frame(each), at) for at, (old, new) in words if _form(old) != _form(new))


def _by_form(lines: Lines) -> dict[str, list[Line]]:
    found: dict[str, list[Line]] = defaultdict(list)
    for each in lines:
        found[_form(each.text)].append(each)
    return found


def _out_of_order(
    olds: Sequence[Lines], news: Sequence[Lines], by_form: Sequence[dict[str, list[Line]]]
) -> tuple[Line, Line] | None:
    """Return the first two lines that have changed places, in a program that prints in a fixed order."""
    steady = {form for form in [*by_form[0]] if len({len(each[form]) for each in by_form}) == 1}
    runs = [[each for each in run if _form(each.text) in steady] for run in (*olds, *news)]
    for lines in zip(*runs, strict=True):
        forms = [_form(each.text) for each in lines]
        if not all(each.is_ordered for each in lines) or len({*forms[: len(olds)]}) + len({*forms[len(olds) :]}) > 2:
            break
        if forms[0] != forms[-1]:
            return lines[0], lines[len(olds)]
    return None


def _of_form(olds: list[list[Line]], news: list[list[Line]], drifts_from: float) -> Printed:
    """Compare the lines of one form, given those of each of the two columns' runs."""
    runs, total = [*olds, *news], len(olds[0])
    is_by_clock = any(len({len(run) for run in side}) > 1 for side in (olds, news))
    if is_by_clock or (len(olds[0]) != len(news[0]) and all(each.is_foreign for run in runs for each in run)):
        runs = _in_common(runs)
    elif len(olds[0]) != len(news[0]):
        common = min(len(olds[0]), len(news[0]))
        old, new = (run[common] if len(run) > common else None for run in (olds[0], news[0]))
        return Printed(0, 0, False, old, new, may_vary=True)
    found = _of_values(runs[: len(olds)], runs[len(olds) :], drifts_from)
    if not all(each.is_ordered for run in runs for each in run) and (found.differs or found.varying):
        runs = [sorted(run, key=_numbers) for run in runs]
        in_any_order = _of_values(runs[: len(olds)], runs[len(olds) :], drifts_from)
        found = found if found.differs and in_any_order.differs else in_any_order
    return found._replace(varying=found.varying + is_by_clock * (total - len(runs[0])))


def _in_common(runs: list[list[Line]]) -> list[list[Line]]:
    """Return the lines of the steps in which all runs printed equally many."""
    counts = [Counter(each.step for each in run) for run in runs]
    return [[each for each in run if len({count[each.step] for count in counts}) == 1] for run in runs]


class _Spread(NamedTuple):
    """How far one number of a form varies between the runs of one column, at most."""

    absolute: float = 0.0
    relative: float = 0.0
    is_of_clock: bool = False  # it is far larger or smaller in the last run, whose clock is fast

    def allowed(self, size: float) -> float:
        return MARGIN * min(self.absolute, self.relative * size)


def _spreads(runs: list[list[Line]]) -> Iterator[_Spread]:
    for place in zip(*(zip(*map(_numbers, lines), strict=True) for lines in zip(*runs, strict=True)), strict=True):
        finite = [values for values in place if all(map(math.isfinite, values))] or [(0.0,)]
        is_of_clock = any(fast > 2 * max(usual) or 0 < fast < min(usual) / 2 for *usual, fast in finite if usual)
        yield _Spread(max(max(each) - min(each) for each in finite), max(map(_relative, finite)), is_of_clock)


def _of_values(olds: list[list[Line]], news: list[list[Line]], drifts_from: float) -> Printed:
    if not olds[0] or len({tuple(each.text for each in run) for run in (*olds, *news)}) == 1:
        return Printed(sum(LEFT_OUT not in each.text or bool(_texts(each.text)) for each in olds[0]))
    spreads = list(zip(_spreads(olds), _spreads(news), strict=True))
    compared, varying, is_exact = 0, 0, True
    for old, new in zip(olds[0], news[0], strict=True):
        relative = AFTER_DRIFT if new.step > drifts_from else _RELATIVE
        counted, numbers = 0, zip(_texts(old.text), _texts(new.text), _floors(old.text), spreads, strict=True)
        for before, after, least, (own, other) in numbers:
            size = max(abs(float(before)), abs(float(after)))
            # A column that varies where the baseline does not has changed. A short time may be printed as zero.
            may_vary = own.relative > _RELATIVE or not float(before)
            counts_too = own.relative > _RELATIVE or (may_vary and other.is_of_clock)
            scale = size if other.is_of_clock else min(abs(float(before)), abs(float(after)))
            allowed = max(own.allowed(size), other.allowed(scale) * counts_too)
            if not (is_same_number(before, after, relative, least) or abs(float(before) - float(after)) < allowed):
                return Printed(compared, varying, False, old, new, may_vary)
            is_free = allowed > size / 2
            counted += not is_free
            is_exact = is_exact and (is_free or is_same_number(before, after, 0, 0))
        compared += bool(counted) or not spreads
        varying += counted < len(spreads)
    return Printed(compared, varying, is_exact)


@lru_cache(maxsize=1 << 16)
def _form(text: str) -> str:
    """Return a line without its values, and without the spaces that pad them."""
    return "".join(_VALUE.sub("\0", text.replace("\0", "")).split())


@lru_cache(maxsize=1 << 16)
def _texts(text: str) -> list[str]:
    return _VALUE.findall(text.replace("\0", ""))


def _floors(text: str) -> list[float]:
    """Return the difference that is always allowed to each number. In brackets that follows the largest beside it."""
    text, floors = text.replace("\0", ""), [_ABSOLUTE] * len(_texts(text))
    starts = [each.start() for each in _VALUE.finditer(text)] if "[" in text else []
    for span in _IN_BRACKETS.finditer(text):
        first, end = (bisect.bisect(starts, at) for at in (span.start(), span.end() - 1))
        sizes = (abs(float(each)) for each in _texts(text)[first:end] if "." in each)
        largest = max(filter(math.isfinite, sizes), default=0)
        floors[first:end] = [max(_ABSOLUTE, _OF_THE_LARGEST * largest)] * (end - first)
    return floors


def _numbers(line: Line) -> list[float]:
    return list(map(float, _texts(line.text)))


def _relative(values: Sequence[float]) -> float:
    return (max(values) - min(values)) / (max(map(abs, values)) or 1)


def is_same_number(old: str, new: str, relative: float, least: float) -> bool:
    if relative <= _RELATIVE and all(text.lstrip("+-").isdigit() and len(text) < 4000 for text in (old, new)):
        return int(old) == int(new)
    return is_near(float(old), float(new), relative, relative and max(least, 1.01 * _last_place(old, new)))


def _last_place(*texts: str) -> float:
    """Return the unit of the last digit of the coarser number. A round one, such as 1.0, may have lost its zeros."""

    def of(text: str) -> float:
        digits, _, exponent = text.lower().partition("e")
        decimals = digits.partition(".")[2]
        is_short = len(decimals) < 2 and (not decimals.strip("0") or len({len(each) for each in texts}) > 1)
        return 10.0 ** max(-300, min(300, int(exponent[:9] or 0) - (4 if is_short else len(decimals))))

    return max(map(of, texts))

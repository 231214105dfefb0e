"""Compares what two columns' scripts printed. Only numbers and truth values in otherwise equal lines count."""

import difflib
import math
import re
from collections.abc import Iterator, Sequence

from torchmatrix.model.results import Output

_VALUE = re.compile(r"(?<![\w.])(?:[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)|True|False)(?![\w.]*\w)", re.I)
# Lines that are about speed, the machine or the release, and not about what was computed.
_NO_RESULT = re.compile(
    r"\d\s*(?:[nµμum]?s|secs?|min|[KMGT]i?B|[KMGT]?FLOPs?)\b|/s(?:ec)?\b|\d:\d\d|\d%\||0x[0-9a-f]{6}|\d+\.\d+\.\d+"
    r"|(?<![a-z])(?:times?|timing|elapsed|took|\w*seconds?|throughput|speed\w*|latency|fps|eta|version|pid|memory"
    r"|threads?|available|cudnn|mkl\w*)(?![a-z])|\b(?:(?:py)?torch|cuda|python|numpy)\W{1,3}\d",
    re.I,
)
_RELATIVE = 1e-3  # a script's numbers have been through many roundings
_ABSOLUTE = 1e-5  # below this, a printed number is most often itself an error of rounding


def compare_printed(base: Sequence[str], column: Sequence[str]) -> tuple[Output, str]:
    base, column = _results(base), _results(column)
    pairs = list(_aligned(base, column))
    found: Output = "same"
    for old, new in pairs:
        if not all(map(_is_close, _VALUE.findall(old), _VALUE.findall(new))):
            return "different", f"It printed `{old.strip()}`, and then `{new.strip()}`."
        found = found if _VALUE.findall(old) == _VALUE.findall(new) else "close"
    if len(pairs) < max(len(base), len(column)):
        return "unchecked", "The columns printed different lines."
    if not any(_VALUE.search(line) for line in base):
        return "unchecked", "The script prints no result."
    return found, "They differ by rounding only." if found == "close" else ""


def without_varying(first: Sequence[str], again: Sequence[str]) -> tuple[str, ...]:
    """Return a column's lines, without any of the form of one that a second run printed differently."""
    varying = {_form(line) for line in set(first) ^ set(again)}
    return tuple(line for line in first if _form(line) not in varying)


def _results(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not _NO_RESULT.search(line)]


def _form(line: str) -> str:
    """Return a line without its values, and without the spaces that pad them."""
    return "".join(_VALUE.sub("#", line).split())


def _aligned(base: Sequence[str], column: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the lines that answer to each other. Where a form comes more often in one column, none is sure to."""
    before, after = [_form(line) for line in base], [_form(line) for line in column]
    for old, new, size in difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
        for offset in range(size):
            if before.count(before[old + offset]) == after.count(after[new + offset]):
                yield base[old + offset], column[new + offset]


def _is_close(old: str, new: str) -> bool:
    if old == new or not all(re.search(r"\d", text) for text in (old, new)):
        return old.lower() == new.lower()
    if all(text.lstrip("+-").isdigit() for text in (old, new)):
        return int(old) == int(new)
    return math.isclose(float(old), float(new), rel_tol=_RELATIVE, abs_tol=max(_ABSOLUTE, 1.01 * _last_place(old)))


def _last_place(text: str) -> float:
    digits, _, exponent = text.lower().partition("e")
    decimals = len(digits.partition(".")[2].lstrip()) if digits.partition(".")[2].strip("0") else 4
    return 10.0 ** min(300, int(exponent or 0) - decimals)

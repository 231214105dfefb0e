"""Reads a notebook's cells as Python, and puts edited lines back without touching the rest of its JSON."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchmatrix.portable.reading import read_program

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_LINES = re.compile(r"[^\n]*\n|[^\n]+")


class Cell(NamedTuple):
    code: str  # line for line, with Python in place of magics
    lines_before: int


def cells(path: Path) -> list[Cell]:
    text = read_program(str(path))
    code, found = text.code.split("\n"), []
    for number in dict.fromkeys(text.cells):
        start, end = text.cells.index(number), len(text.cells) - text.cells[::-1].index(number)
        lines, shown = code[start:end], text.shown[start:end]
        if shown[0].strip() == "%%time" and _is_python(shown[1:]):  # which runs its cell from a string
            lines = ["", *shown[1:]]
        found.append(Cell("".join(f"{line}\n" for line in lines), start))
    return found


def with_cells(data: bytes, before: Sequence[str], after: Sequence[str]) -> bytes:
    """Return a notebook in which each code cell has had the changes between two versions of its code."""
    text = data.decode()
    for (start, end), old, new in reversed(list(zip(_sources(text), before, after, strict=True))):
        if old != new:
            text = text[:start] + _edited(text[start:end], old.split("\n")[:-1], new.split("\n")[:-1]) + text[end:]
    return text.encode()


def _edited(stored: str, old: list[str], new: list[str]) -> str:
    """A source is one string or a list of them. Its unchanged lines keep their spelling."""
    whole = "".join(json.loads(stored))
    ending = "\r\n" if "\r\n" in whole else "\n"
    lines = _LINES.findall(whole if whole.endswith("\n") else whole + ending)
    for tag, low, high, first, last in reversed(difflib.SequenceMatcher(None, old, new, False).get_opcodes()):
        if tag != "equal":
            lines[low:high] = [line + ending for line in new[first:last]]
    edited = "".join(lines) if whole.endswith("\n") else "".join(lines).removesuffix(ending)
    if stored.startswith('"'):
        return json.dumps(edited, ensure_ascii=stored.isascii())
    spans = list(_values(stored, 0))
    spellings = {json.loads(stored[start:end]): stored[start:end] for start, end in spans}
    opening, closing = stored[: spans[0][0]], stored[spans[-1][1] :]
    between = stored[spans[0][1] : spans[1][0]] if len(spans) > 1 else f",{opening[1:]}"
    items = (spellings.get(each) or json.dumps(each, ensure_ascii=stored.isascii()) for each in _LINES.findall(edited))
    return opening + between.join(items) + closing


def _sources(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each code cell's source is in the JSON."""
    for start, _ in _values(text, _members(text, text.index("{"))["cells"][0]):
        cell = _members(text, start)
        if "cell_type" in cell and json.loads(text[slice(*cell["cell_type"])]) == "code":
            yield cell.get("source", (start, start))


def _members(text: str, start: int) -> dict[str, tuple[int, int]]:
    spans = list(_values(text, start))
    return {json.loads(text[slice(*key)]): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


def _values(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of a list's items, or of an object's keys and values in turn."""
    at = start + 1
    while (gap := _BETWEEN.match(text, at)) and text[gap.end()] not in "]}":
        _, at = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), at


def _is_python(lines: Sequence[str]) -> bool:
    try:
        compile("\n".join(lines), "", "exec")
    except SyntaxError:
        return False
    return True

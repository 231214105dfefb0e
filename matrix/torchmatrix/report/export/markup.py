"""Markdown's building blocks. Whatever goes through them is shown as the text that it is."""

import re
import textwrap
from collections.abc import Iterable

from tabulate import tabulate

from torchmatrix.report.content.changes import Row
from torchmatrix.report.content.table import Block, Table
from torchmatrix.report.content.text import one_line, printable

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Only what would take effect, so that the source stays readable: an underscore within a word does nothing.
_ACTIVE = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|^[#=\[]|^[-+](?=[-\s])|(?<=\s)#(?=#*$)")
_NUMBERED = re.compile(r"^(\d+)([.)]\s)")
# A forge notifies whoever is named after an at sign, escaped or not, unless something invisible comes between.
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
# Of a message. A pull-request comment holds 65,536 characters, and the HTML report has the rest.
_LONGEST_TEXT = 1000
_LONGEST_ROW = 2500


def escaped(text: str, longest: int = _LONGEST_TEXT) -> str:
    line = one_line(text).strip()
    if len(line) > longest:
        line = line[:longest] + "…"
    line = _NUMBERED.sub(r"\1\\\2", _ACTIVE.sub(r"\\\g<0>", line)).translate(_ENTITIES)
    return _MENTION.sub("@&#8288;", line)


def table(data: Table) -> str:
    alignments = ["right" if position in data.numeric else "left" for position in range(len(data.headers))]
    rows = [[escaped(cell) for cell in row] for row in data.rows]
    headers = [escaped(header) for header in data.headers]
    return tabulate(rows, headers, tablefmt="pipe", colalign=alignments, disable_numparse=True)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(item)}" for item in items)


def block(data: Block) -> str:
    if not data:
        return ""
    body = table(data) if isinstance(data, Table) else bullets(data.items)
    return f"### {escaped(data.title)}\n\n{body}" if data.title else body


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}{language}\n{printable(code).rstrip()}\n{fence}"


def _with_code(sentence: str) -> str:
    """Return a sentence with what it quotes between backticks set as code, where nothing takes effect."""
    pieces = re.split(r"((?<!\S)`[^`\s][^`]*`(?!`))", one_line(sentence)[:_LONGEST_ROW])

    def plain(text: str) -> str:
        return (
            " " * text[:1].isspace() + escaped(text, _LONGEST_ROW) + " " * (text[-1:].isspace() and bool(text.strip()))
        )

    return "".join(piece if at % 2 else plain(piece) for at, piece in enumerate(pieces))


def rows(found: Iterable[Row]) -> str:
    """Return the view of a finding as a list. Code is indented, so that nothing in it can end its block."""

    def item(row: Row) -> str:
        said = ", ".join(filter(None, [str(row.place or ""), row.text]))
        code = printable(row.place.code if row.place else row.code or row.command)
        return f"- **{row.label}:** {_with_code(said)}" + f"\n\n{textwrap.indent(code, ' ' * 6)}\n" * bool(code)

    return "\n".join(map(item, found)).rstrip()


def document(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"

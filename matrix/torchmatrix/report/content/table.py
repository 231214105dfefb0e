"""A table of plain text, which the terminal, Markdown and HTML each lay out in their own way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


class Marked(str):
    """A table's cell that holds a verdict or a status, which a format may show as a colour."""

    mark: str

    def __new__(cls, mark: str, text: str = "") -> "Marked":
        cell = super().__new__(cls, text or mark)
        cell.mark = mark
        return cell


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int] = ()  # the positions that are aligned to the right
    minor: Collection[int] = ()  # those that a phone leaves out, so that the others fit

    def __bool__(self) -> bool:
        return bool(self.rows)

    def without_empty_columns(self) -> "Table":
        kept = [at for at in range(len(self.headers)) if any(row[at] not in ("", "-") for row in self.rows)]
        rows = [[row[at] for at in kept] for row in self.rows]
        numeric, minor = ([new for new, old in enumerate(kept) if old in of] for of in (self.numeric, self.minor))
        return Table(self.title, [self.headers[at] for at in kept], rows, numeric, minor)


@dataclass(frozen=True)
class Sentences:
    title: str
    items: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.items)


Block = Table | Sentences

"""A case's memory as one table: each figure in every column, with its verdict and the least change that counts."""

from torchmatrix.analysis.index import Index
from torchmatrix.model import units
from torchmatrix.model.results import MemoryChange
from torchmatrix.report.content.table import Marked, Table

_FIGURES = {
    "host": "peak on the host",
    "allocated": "peak on the GPU",
    "reserved": "reserved on the GPU",
    "outside": "outside torch's allocator",
    "start": "peak up to the first step",
    "step": "peak in later steps",
    "growth": "leak, a step",
    "rise": "unsteady growth, a step",
}


def memory_table(index: Index, case: str) -> Table:
    cells = [cell for cell in index.cells_of(case) if cell.memory]
    titles = _FIGURES | ({"growth": "growth over its steps"} if index.cases[case].kind == "sequence" else {})
    judged = [each for each in index.results.memory if each.case == case]
    rows = []
    for kind, name in titles.items():
        sizes = [getattr(cell.memory, f"{kind}_bytes") for cell in cells]
        own = [each for each in judged if each.kind == kind]
        if any(sizes) or own:
            shown = ("none" if size == 0 and kind in ("growth", "rise") else units.size(size) for size in sizes)
            floor = max((each.floor_bytes or 0 for each in own), default=0)
            rows.append((name, *shown, _verdict(own), units.size(floor or None)))
    title = "Memory" + ": a change under its floor counts as the same" * any(each.floor_bytes for each in judged)
    headers = ("figure", *(cell.column for cell in cells), "verdict", "floor")
    return Table(title, headers, rows, (*range(1, len(cells) + 1), len(cells) + 2)).without_empty_columns()


def _verdict(judged: list[MemoryChange]) -> str:
    for verdict in ("more", "inconclusive", "less"):
        if columns := [each.column for each in judged if each.verdict == verdict]:
            mark = {"more": "slower", "less": "faster"}.get(verdict, verdict)
            return Marked(mark, verdict + f" in {units.listed(columns)}" * (len(judged) > 1))
    return "same" if judged else ""

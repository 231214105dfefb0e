"""A case's compilation, memory and times, each as one table with a row for each figure."""

from torchmatrix.analysis.index import Index
from torchmatrix.model import units
from torchmatrix.model.answers import Answer
from torchmatrix.model.results import MemoryChange
from torchmatrix.questions.compile.facts import own_phases_s, recompiles
from torchmatrix.report.content.comparisons import part_title, verdict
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


def compile_table(index: Index, case: str) -> Table:
    sides = {each.column: each for each in index.results.compiles if each.case == case}
    found, phases = sides.values(), [own_phases_s(each) for each in sides.values()]
    parts = dict.fromkeys(name for own in phases for name in own)
    rows = [
        ("graphs", *(str(each.graphs) for each in found)),
        ("graph breaks", *(str(len(each.breaks)) for each in found)),
        ("recompiles", *(str(recompiles(each)) for each in found)),
        ("reaches the recompile limit", *("yes" if each.gave_up else "no" for each in found)),
        ("time from empty caches", *(units.seconds(each.cold_s) for each in found)),
        *((f"of that, {name}", *(units.seconds(own.get(name)) for own in phases)) for name in parts),
        ("time from filled caches", *(units.seconds(each.warm_s) for each in found)),
    ]
    return Table(f"Compiling {case}", ("figure", *sides), rows if sides else [], range(1, len(sides) + 1))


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
    for word in ("more", "inconclusive", "less"):
        if columns := [each.column for each in judged if each.verdict == word]:
            mark = {"more": "slower", "less": "faster"}.get(word, word)
            return Marked(mark, word + f" in {units.listed(columns)}" * (len(judged) > 1))
    return "same" if judged else ""


def time_table(index: Index, answer: Answer) -> Table:
    """Return the parts that speak for a case where it has several, as a server's median and slowest requests do."""
    parts, titles = (
        [each for each in index.pair(answer.case, answer.column) if each.counts],
        index.cases[answer.case].titles,
    )
    rows = [
        (
            titles.get(each.part) or part_title(index, each.case, each.part),
            *map(units.seconds, index.both_seconds(each)),
            units.ratio_with_interval(each),
            verdict(each),
        )
        for each in parts
    ]
    return Table("Time", ("part", answer.base, answer.column, "ratio", "verdict"), rows if rows[1:] else [], (1, 2))


TABLES = {"compile": compile_table, "memory": memory_table}

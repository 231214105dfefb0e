"""Names a script's own timers, and finds their source."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from torchmatrix.model.cases import Case
from torchmatrix.model.records import Readings
from torchmatrix.portable.messages import Region
from torchmatrix.portable.reading import read_program
from torchmatrix.privacy import scrub

MAX_TIMERS = 50
_MOST_SOURCE_LINES = 30


def timers(regions: Sequence[Region], case: Case) -> dict[str, Readings]:
    return {name: _timer(region) for name, region in named(regions, case).items()}


def named(regions: Sequence[Region], case: Case) -> dict[str, Region]:
    """Return the timers by their lines; where one helper times several things, also by the callers that differ."""
    longest = sorted(regions, key=lambda region: -region["sum_s"])[:MAX_TIMERS]
    by_lines: dict[str, list[Region]] = defaultdict(list)
    for region in regions:
        if region in longest:
            by_lines[_lines_name(region, case)].append(region)
    found = {}
    for name, group in by_lines.items():
        ways = {tuple(region["callers"]) for region in group}
        depth = next((d for d in range(9) if len({way[:d] for way in ways}) == len(ways)), 9)
        for region in group:
            callers = region["callers"][:depth]
            suffix = "".join(f" from line {line}" for line in callers)
            suffix += f" [{scrub(region['label'])}]" if region["label"] else ""
            spans = [(region["start_line"], region["end_line"]), *((line, line) for line in callers)]
            files = [region["file"], *(case.file for _ in callers)]
            source = "\n...\n".join(_source(file, *span) for file, span in zip(files, spans, strict=True))
            found[name + suffix] = region | {"source": source}
    return found


def _timer(region: Region) -> Readings:
    """Return the mean of a pass; for timeit, which chooses its own counts, of one execution of the statement."""
    return Readings(
        seconds=(region["sum_s"] / region["count"],),
        steps_s=() if region["repeated"] else tuple(region["steps_s"]),
        source=scrub(region["source"]),
        passes=0 if region["label"] else region["count"],
    )


def _lines_name(region: Region, case: Case) -> str:
    name = f"lines {region['start_line']}-{region['end_line']}"
    if region["file"] != case.file:
        return f"{name} in {os.path.relpath(region['file'], os.path.dirname(case.file))}"
    cells = read_program(case.file).cells
    return f"{name} in cell {cells[region['start_line'] - 1]}" if cells else name


def _source(file: str, start_line: int, end_line: int) -> str:
    first, last = sorted((start_line, end_line))
    lines = read_program(file).shown[first - 1 : last]
    if len(lines) > _MOST_SOURCE_LINES:
        lines = [*lines[: _MOST_SOURCE_LINES - 1], "...", lines[-1]]
    return textwrap.dedent("\n".join(lines))

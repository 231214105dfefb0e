"""A round of a script: the columns take turns at its timers' readings."""

import os
import textwrap
import tokenize
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.measure.steady import BURST_S
from torchmatrix.measure.turns import Turns, shuffled
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Sample, Timer
from torchmatrix.protocol import Message
from torchmatrix.worker.script import notebook

MAX_TIMERS = 50
_MOST_SOURCE_LINES = 30


def run_to_the_end(turns: Turns) -> dict[str, Message]:
    """Each column's last reply."""
    last: dict[str, Message] = {}
    while running := shuffled(column for column in turns.columns if column not in last):
        turn: Message = {"for_s": 4 * BURST_S} if len(running) > 1 and not last else {}
        for column in running:
            reply = turns.ask(column, turn) or {}
            if reply.get("done"):
                last[column] = reply
            if "for_s" in turn:
                turn = {"until": reply["readings"]} if "readings" in reply else {}
    return last


def play_script(turns: Turns, case: Case) -> dict[str, Sample]:
    last = run_to_the_end(turns)
    return {column: script_sample(reply, case, turns.children[column].busy_s) for column, reply in last.items()}


def script_sample(reply: Message, case: Case, busy_s: float = 0.0) -> Sample:
    timers = {name: _timer(region) for name, region in named(reply["regions"], case).items()}
    return Sample(seconds=(reply["seconds"],), timers=timers, memory=reply["memory"], busy_s=busy_s)


def named(regions: Sequence[Message], case: Case) -> dict[str, Message]:
    """By their lines; and where one helper times several things, by as many callers as tell them apart."""
    longest = sorted(regions, key=lambda region: -region["sum_s"])[:MAX_TIMERS]
    by_lines: dict[str, list[Message]] = defaultdict(list)
    for region in regions:
        if region in longest:
            by_lines[_lines_name(region, case)].append(region)
    found = {}
    for name, group in by_lines.items():
        depth = next((d for d in range(9) if len({tuple(r["callers"][:d]) for r in group}) == len(group)), 9)
        for region in group:
            callers = region["callers"][:depth]
            suffix = "".join(f" from line {line}" for line in callers)
            spans = [(region["start_line"], region["end_line"]), *((line, line) for line in callers)]
            files = [region["file"], *(case.file for _ in callers)]
            source = "\n...\n".join(_source(file, *span) for file, span in zip(files, spans, strict=True))
            found[name + suffix] = region | {"source": source}
    return found


def _timer(region: Message) -> Timer:
    steps_s = () if region.get("repeated") else tuple(region["steps_s"])
    return Timer(mean_s=region["sum_s"] / region["count"], steps_s=steps_s, source=region["source"])


def _lines_name(region: Message, case: Case) -> str:
    name = f"lines {region['start_line']}-{region['end_line']}"
    if region["file"] != case.file:
        return f"{name} in {os.path.relpath(region['file'], os.path.dirname(case.file))}"
    cells = read_script(case.file).cells
    return f"{name} in cell {cells[region['start_line'] - 1]}" if cells else name


def _source(file: str, start_line: int, end_line: int) -> str:
    first, last = sorted((start_line, end_line))
    lines = read_script(file).shown[first - 1 : last]
    if len(lines) > _MOST_SOURCE_LINES:
        lines = [*lines[: _MOST_SOURCE_LINES - 1], "...", lines[-1]]
    return textwrap.dedent("\n".join(lines))


def read_script(file: str) -> notebook.Notebook:
    """A plain script is a notebook without cells."""
    if file.endswith(".ipynb"):
        return notebook.convert(Path(file).read_text(encoding="utf-8-sig"))
    with tokenize.open(file) as source:
        code = source.read()
    return notebook.Notebook(code, code.split("\n"), [], [])

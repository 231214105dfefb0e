"""Writes a recorded call as a statement to time, and as a short script that needs torch alone.

Each question gives the ending that measures the call: its time, its peak, or its distance from float64.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchmatrix.model.columns import Column
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.privacy import is_secret
from torchmatrix.questions.base import Lab, Pair

MOST_LINES = 30
_THREADS = "OMP_NUM_THREADS"


class Snippet(NamedTuple):
    set_up: list[str]
    statement: list[str]


class Figures(NamedTuple):
    text: str  # of the script that printed them
    before: list[float]
    after: list[float]


def snippet(call: RecordedCall, base_call: RecordedCall, base: Column, column: Column) -> Snippet:
    """Return the call, under the settings that the case had made for itself in each column."""
    lines = [f"y = {call['call']}" if call["backward"] else call["call"]]
    if call["contexts"]:
        lines = [f"with {', '.join(call['contexts'])}:", f"    {lines[0]}"]
    settings = list(_settings(call, base_call, base, column))
    return Snippet([*settings, *call["set_up"]], [*lines, *filter(None, [call["backward"]])])


def figures(lab: Lab, pair: Pair, calls: Sequence[RecordedCall], ending: Sequence[str], pattern: str) -> Figures | None:
    """Run a call's script in both columns. `calls` are the base's and the column's, and `pattern` reads its output."""
    base, column = map(lab.column, pair.sides)
    text = script(snippet(calls[1], calls[0], base, column), base, column, lab.device, ending)
    before, after = (
        re.search(pattern, lab.ask(side, {"do": "inspect", "code": text}).get("printed", "")) for side in pair.sides
    )
    return Figures(text, [*map(float, before.groups())], [*map(float, after.groups())]) if before and after else None


def script(code: Snippet, base: Column, column: Column, device: str, ending: Sequence[str]) -> str:
    """Return a script that defines `call`. It is the column's side, and its first line says how to get the base's."""
    imports = [line for line in code.set_up if line.startswith("import ")]
    lines = [
        *(variable_lines(base, column) or ["import os"] * any("os.environ" in line for line in code.set_up)),
        *imports,
        "import torch",
        "",
        *([f'device = "{device}"'] if any("device" in line for line in (*code.set_up, *code.statement)) else []),
        "torch.manual_seed(0)",
        *(line for line in code.set_up if line not in imports),
        "",
        "",
        "def call():",
        *(f"    {line}" for line in code.statement),
        "",
        "",
        *ending,
    ]
    return "\n".join(lines if len(lines) <= MOST_LINES else filter(None, lines)) + "\n"


def variable_lines(base: Column, column: Column) -> list[str]:
    """Return the code that gives a script the column's variables, and says how to get the base's."""
    before, after = _variables(base), _variables(column)
    differing = [name for name in before | after if before.get(name) != after.get(name)]
    others = " ".join(f"{name}={json.dumps(before.get(name, ''))}" for name in differing)
    return [
        *([f"# For the other side, run it with {others}"] if differing else []),
        *(["import os"] if after else []),
        *(f"os.environ.setdefault({json.dumps(name)}, {json.dumps(value)})" for name, value in after.items()),
    ]


def _variables(column: Column) -> dict[str, str]:
    threads = {_THREADS: str(column.threads)} if column.threads else {}
    return threads | {name: value for name, value in column.env.items() if not is_secret(name)}


def _settings(call: RecordedCall, base_call: RecordedCall, base: Column, column: Column) -> Iterator[str]:
    for path, (after, default) in call["settings"].items():
        before, base_default = base_call["settings"][path]
        if (before, after) == (base_default, default):
            continue
        value = repr(after) if before == after else f"{after} if {_is_column(base, column)} else {before}"
        yield f"torch.set_num_threads({value})" if path == "get_num_threads" else f"torch.{path} = {value}"


def _is_column(base: Column, column: Column) -> str:
    """Return code that is true in the column, and not in the base."""
    before = _variables(base)
    for name, value in _variables(column).items():
        if before.get(name) != value:
            return f"os.environ.get({json.dumps(name)}) == {json.dumps(value)}"
    return f"torch.__version__.startswith({json.dumps(column.recipe.torch if column.recipe else column.spec)})"

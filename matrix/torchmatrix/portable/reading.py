"""Reads a program. A notebook becomes Python line for line, without shell lines and all but the timing magics."""

from __future__ import annotations
import __future__

import io
import json
import re
import tokenize
from typing import NamedTuple

MAGICS = "__torchmatrix_magics__"
_MAGIC_LINE = re.compile(r"(\s*)((?:[\w.]+\s*,\s*)*[\w.]+\s*=\s*)?([%!?].*|[\w.]+\?\??\s*)$")
_TIMING = re.compile(r"%%?(timeit|time)(?:\s+(.*))?$")
_FUTURE = re.compile(r"from\s+__future__\s+import\s[^(]*$")
_BARE_COMMAND = re.compile(r"\s*(pip|conda|cd|ls|pwd|mkdir|rm|cat)\s+[^=(\s]")


class ScriptText(NamedTuple):
    code: str
    shown: list[str]  # the same lines as the user wrote them
    cells: list[int]  # each line's cell, counting code cells from 1; empty for a plain script
    skipped: list[str]
    future_flags: int = 0  # for `compile`: a notebook may import from `__future__` in any cell
    file: str = ""  # where the code is, if not in the case's own file


def read_program(path: str) -> ScriptText:
    """Return a script as it is, and a notebook as one script of all its code cells."""
    if path.lower().endswith(".ipynb"):
        with open(path, encoding="utf-8-sig") as file:
            return _from_notebook(file.read())
    with tokenize.open(path) as source:
        code = source.read()
    return ScriptText(code, code.split("\n"), [], [])


def _from_notebook(text: str) -> ScriptText:
    """Return the notebook as Python. Raises ValueError for anything but version 4."""
    document = json.loads(text)
    cells = document.get("cells") if isinstance(document, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise ValueError("it has no list of cells")
    notebook = ScriptText("", [], [], [])
    code: list[str] = []
    for number, cell in enumerate((cell for cell in cells if cell.get("cell_type") == "code"), 1):
        lines = re.split(r"\r?\n", "".join(cell.get("source") or "").rstrip())
        code += _cell(lines, len(code) + 1, notebook.skipped)
        notebook.shown.extend(lines)
        notebook.cells.extend([number] * len(lines))
    features = {name for line in code if _FUTURE.match(line) for name in re.findall(r"\w+", line)}
    flags = sum(getattr(__future__, name).compiler_flag for name in features & set(__future__.all_feature_names))
    return notebook._replace(
        code="".join(("" if _FUTURE.match(line) else line) + "\n" for line in code), future_flags=flags
    )


def _cell(lines: list[str], first_line: int, skipped: list[str]) -> list[str]:
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    head, rest = lines[start].strip(), lines[start + 1 :]
    if not head.startswith("%%"):
        return _lines(lines, skipped)
    timing = _TIMING.match(head)
    if not timing and not head.startswith("%%capture"):
        skipped.append(head)
        return [""] * len(lines)
    body = _cell(rest, first_line + start + 1, skipped) if rest else []
    if not timing:
        return [""] * (start + 1) + body
    source = "\n".join(body)
    call = f"{MAGICS}.{timing[1]}_cell({timing[2] or ''!r}, {source!r}, {first_line + len(lines) - 1})"
    return [""] * start + [call] + [""] * len(rest)


def _lines(lines: list[str], skipped: list[str]) -> list[str]:
    code: list[str] = []
    magic_goes_on, complete = False, 0  # the code before that line holds whole statements
    for line in lines:
        match = _MAGIC_LINE.match(line)
        if magic_goes_on:
            code.append("")
        elif (match or _BARE_COMMAND.match(line)) and not _inside_statement(code[complete:]) and not _is_python(line):
            code.append(_magic(match, skipped) if match else _skip(line, "", skipped))
            complete = len(code)
        else:
            code.append(line)
            continue
        magic_goes_on = line.endswith("\\")
    return code


def _magic(match: re.Match[str], skipped: list[str]) -> str:
    indent, assignment, magic = match[1], match[2] or "", match[3]
    timing = _TIMING.match(magic.strip())
    if timing:
        return f"{indent}{assignment}{MAGICS}.{timing[1]}_line({timing[2] or ''!r})"
    return _skip(indent + magic, assignment, skipped)


def _skip(line: str, assignment: str, skipped: list[str]) -> str:
    skipped.append(line.strip())
    return line[: len(line) - len(line.lstrip())] + (f"{assignment}[]" if assignment else "pass")


def _is_python(line: str) -> bool:
    try:
        compile(line.strip(), "", "exec")
    except SyntaxError:
        return False
    return True


def _inside_statement(code: list[str]) -> bool:
    """Return whether the code ends inside brackets or a string, where a line that starts with % or != is Python."""
    try:
        list(tokenize.generate_tokens(io.StringIO("".join(line.lstrip() + "\n" for line in code)).readline))
    except (tokenize.TokenError, SyntaxError):
        return True
    return False

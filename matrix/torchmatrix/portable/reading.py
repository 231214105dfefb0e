"""Reads a program's file."""

from __future__ import annotations

import tokenize

from torchmatrix.portable import notebook
from torchmatrix.portable.program_text import ScriptText


def read_program(path: str) -> ScriptText:
    """Return a script as it is, and a notebook as one script of all its code cells."""
    if path.lower().endswith(".ipynb"):
        with open(path, encoding="utf-8-sig") as file:
            return notebook.convert(file.read())
    with tokenize.open(path) as source:
        code = source.read()
    return ScriptText(code, code.split("\n"), [], [])

"""Target source: `-c STATEMENT --setup CODE`."""

import os
import textwrap
from pathlib import Path

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.parsing import parse

ID = "statement"


def find(settings: Settings) -> list[Case]:
    if settings.statement is None:
        if settings.setup:
            raise InputError("--setup belongs to a statement; give one with -c")
        return []
    set_up, statement = (textwrap.dedent(text).strip("\n") for text in ("\n".join(settings.setup), settings.statement))
    parse(set_up, Path("--setup"))
    if not parse(statement, Path("-c")).body:
        raise InputError("-c has no statement to time")
    return [statement_case(ID, set_up, statement)]


def statement_case(name: str, set_up: str, statement: str) -> Case:
    source = f"{set_up}\n\n{statement}".strip()
    return Case(id=name, file=os.path.abspath(name), loader="statement", args=(set_up, statement), source=source)

"""Parses a user's Python, and names the usual reasons why a pasted or saved file is none."""

import ast
import re
import tokenize
import warnings
from pathlib import Path

from torchmatrix.errors import InputError

# How the offending line starts: the cause
_PASTED = {
    r">>>|\.\.\.\s|In \[\d*\]:": "is pasted from an interactive prompt; remove the prompts and the printed output",
    r"```|~~~": "is a Markdown code fence; remove the fences",
    r"(\w+\s*=\s*)?[%!]": "is an IPython magic, which runs only in a notebook; use timeit, or save it as .ipynb",
}


def read_source(path: Path) -> str:
    """Return a file's text, decoded as Python would."""
    try:
        with tokenize.open(path) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError):
        raise InputError(f"{path} is not UTF-8, as when it is saved as UTF-16 or Latin-1; save it as UTF-8") from None


def parse(source: str, path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, str(path))
    except (RecursionError, MemoryError):
        raise InputError(f"{path} has an expression that is too long or nested too deeply for Python") from None
    except (SyntaxError, ValueError) as error:
        where = f"{path}, line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else str(path)
        line = (getattr(error, "text", None) or "").strip()
        causes = (cause for start, cause in _PASTED.items() if re.match(start, line))
        raise InputError(f"{where} {next(causes, f'is not valid Python: {error.args[0]}')}") from None

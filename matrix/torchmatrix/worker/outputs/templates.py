"""Works out, from the syntax of a statement that prints, which parts of its line name the release or the machine."""

from __future__ import annotations

import ast
import re
import string
from typing import List, Tuple

from torchmatrix.portable.names import LEFT_OUT
from torchmatrix.worker.outputs.machine import Machine

# Patterns for the end of a line, in which each group is left out. With none, the statement prints nothing else.
Templates = List[str]
_Piece = Tuple[str, bool]  # a pattern, and whether it is left out
_ANY = ".*?"
_PERCENT = re.compile(r"%[-+ #0-9.]*[a-zA-Z]")
_MOST_FIELDS = 8  # a pattern with more could take long to refuse a line


def machine_lines(tree: ast.AST) -> dict[int, Templates]:
    """Return the templates by line, of the statements that have such parts."""
    machine, found = Machine(tree), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            pieces = [piece for each in _arguments(node.value) for piece in (*_pieces(each, machine), (r"\s*", False))]
            fields = [is_left_out for text, is_left_out in pieces if text == _ANY]
            if any(fields) and (all(fields) or len(fields) <= _MOST_FIELDS):
                pattern = "".join(f"({text})" if is_left_out else text for text, is_left_out in pieces)
                lines = range(node.lineno, (node.end_lineno or 0) + 1)
                found.update(dict.fromkeys(lines, [] if all(fields) else [f"{pattern}$"]))
    return found


def without_machine(line: str, known: Templates) -> str:
    for match in filter(None, (re.search(each, line) for each in known)):
        for number in range(len(match.groups()), 0, -1):
            start, end = match.span(number)
            line = line[:start] + LEFT_OUT + line[end:]
    return line if known else ""


def _arguments(call: ast.Call) -> list[ast.expr]:
    """Return a call's arguments, with a logger's as the text that it makes of them."""
    if len(call.args) > 1 and isinstance(call.func, ast.Attribute) and _PERCENT.search(_text(call.args[0])):
        return [ast.BinOp(call.args[0], ast.Mod(), ast.Tuple(call.args[1:], ast.Load()))]
    return call.args


def _pieces(node: ast.AST, machine: Machine) -> list[_Piece]:
    def field(value: ast.AST | None) -> _Piece:
        return _ANY, value is not None and machine.holds(value)

    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [_literal(node.value)]
    if isinstance(node, ast.JoinedStr):
        return [piece for each in node.values for piece in _pieces(each, machine)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and (_is_text(node.left) or _is_text(node.right)):
        return [*_pieces(node.left, machine), *_pieces(node.right, machine)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and (form := _text(node.left)):
        values, texts = getattr(node.right, "elts", [node.right]), _PERCENT.split(form.replace("%%", "\0"))
        if len(values) == len(texts) - 1:
            literals = [_literal(text.replace("\0", "%")) for text in texts]
            return [*(piece for pair in zip(literals, map(field, values)) for piece in pair), literals[-1]]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and (form := _text(node.func.value)):
        given = dict(
            [*((str(at), each) for at, each in enumerate(node.args)), *((k.arg, k.value) for k in node.keywords)]
        )
        found: list[_Piece] = []
        for at, (text, name, _, _) in enumerate(string.Formatter().parse(form) if node.func.attr == "format" else ()):
            found += [_literal(text), *([] if name is None else [field(given.get(name or str(at)))])]
        return found or [field(node)]
    return [field(node)]


def _literal(text: str) -> _Piece:
    return r"\s*".join(map(re.escape, re.split(r"\s+", text))), False


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _is_text(node: ast.AST) -> bool:
    return bool(_text(node)) or isinstance(node, ast.JoinedStr) or (isinstance(node, ast.BinOp) and _is_text(node.left))

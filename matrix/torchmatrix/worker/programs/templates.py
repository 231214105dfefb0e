"""Works out, from the syntax of a statement that prints, which parts of its line were made from a clock."""

from __future__ import annotations

import ast
import re
import string
from typing import List, Tuple

from torchmatrix.portable.names import LEFT_OUT
from torchmatrix.worker.programs.taint import Taint

# Patterns for the whole line, in which each group is a time. Without one that fits, all numbers are left out.
Templates = List[str]
_Piece = Tuple[str, bool]  # a pattern, and whether it is a time
_ANY = ".*?"
_PERCENT = re.compile(r"%[-+ #0-9.]*[a-zA-Z]")
_NUMBER = re.compile(r"\d+(?:[.:,]\d+)*(?:e[-+]?\d+)?")
_MOST_FIELDS = 12  # a pattern with more could take long to refuse a line


def templates(statement: ast.Expr, taint: Taint) -> Templates:
    call = statement.value
    if not isinstance(call, ast.Call) or any(isinstance(each, ast.Starred) for each in call.args):
        return []
    pieces = [piece for argument in call.args for piece in (*_pieces(argument, taint), (r"\s*", False))]
    if not any(is_time for _, is_time in pieces) or sum(text == _ANY for text, _ in pieces) > _MOST_FIELDS:
        return []
    return ["".join(f"({text})" if is_time else text for text, is_time in pieces)]


def without_times(line: str, known: Templates) -> str:
    for match in filter(None, (re.fullmatch(each, line) for each in known)):
        for number in range(len(match.groups()), 0, -1):
            start, end = match.span(number)
            line = line[:start] + _NUMBER.sub(LEFT_OUT, line[start:end]) + line[end:]
        return line
    return _NUMBER.sub(LEFT_OUT, line)


def _pieces(node: ast.AST, taint: Taint) -> list[_Piece]:
    def field(value: ast.AST | None) -> _Piece:
        return _ANY, value is None or taint.touches(value)

    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [_literal(node.value)]
    if isinstance(node, ast.JoinedStr):
        return [piece for each in node.values for piece in _pieces(each, taint)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and (_is_text(node.left) or _is_text(node.right)):
        return [*_pieces(node.left, taint), *_pieces(node.right, taint)]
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

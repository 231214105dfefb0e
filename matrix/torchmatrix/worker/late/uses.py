"""Reads a file for the statements that use torch, and for the names and keywords of torch's that each relies on."""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator, NamedTuple

_GUARD = re.compile(
    r"(?i)version|^hasattr$|^getattr$|^dir$|^signature$|^find_spec$|^TYPE_CHECKING$|torch_?(\d|[gl][et])"
)
_NO_GUARD = {"KeyboardInterrupt", "SystemExit", "StopIteration", "FileNotFoundError", "OSError"}
_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Statement(NamedTuple):
    line: int
    last_line: int  # of a compound statement's head
    uses: list[tuple[int, str, list[str]]]  # each unguarded name's line, dotted name and keywords


def statements(tree: ast.Module) -> list[Statement]:
    """Return those that name torch, or a variable that was made with it, such as a model or a tensor."""
    nodes = [each for each in ast.walk(tree) if isinstance(each, ast.stmt)]
    heads = {each: list(_head(each)) for each in nodes}
    words = {each: {_word(part) for part in head} - {"", "self"} for each, head in heads.items()}
    imported = dict(pair for each in nodes for pair in _imports(each))
    made = _spread(words, set(imported))
    guarded = _Guards(tree, words)
    # A name that the file also gives another meaning may not be torch's.
    bound = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    bound |= {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}
    bound |= {each.name for each in nodes if isinstance(each, _DEFINITIONS)}
    certain = {name: path for name, path in imported.items() if name not in bound}
    found = []
    for node in nodes:
        if words[node] & made or any(_imports(node)):
            uses = [] if node in guarded.statements else list(_uses(node, heads[node], certain))
            uses = [each for each in uses if not guarded.names & set(each[1].split("."))]
            last = max((getattr(each, "end_lineno", 0) or 0 for each in heads[node]), default=0)
            found.append(Statement(node.lineno, max(node.lineno, last), uses))
    return sorted(found)


def _head(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, without the statements inside it, and without annotations."""
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns") and not (isinstance(node, ast.stmt) and name in _BLOCKS):
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, ast.AST):
                    yield each
                    yield from _head(each)


def _word(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that a statement imports from torch, with what it stands for."""
    if isinstance(node, ast.Import):
        for each in (each for each in node.names if each.name.partition(".")[0] == "torch"):
            yield (each.asname, each.name) if each.asname else ("torch", "torch")
    elif isinstance(node, ast.ImportFrom) and not node.level and (node.module or "").partition(".")[0] == "torch":
        yield from ((each.asname or each.name, f"{node.module}.{each.name}") for each in node.names if each.name != "*")


def _spread(words: dict[ast.stmt, set[str]], known: set[str]) -> set[str]:
    """Add all that is assigned, defined or returned from the known names, until nothing is new."""
    gives = {node: _given(node) for node in words}
    for function in (each for each in words if isinstance(each, ast.FunctionDef)):
        for each in (each for each in ast.walk(function) if isinstance(each, ast.Return)):
            gives[each] = gives[each] | {function.name}
    while new := {name for node, own in words.items() if own & known for name in gives[node]} - known:
        known = known | new
    return known


def _given(node: Any) -> set[str]:
    if isinstance(node, ast.ClassDef):
        return {node.name}
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    parts = (each for target in filter(None, targets) for each in ast.walk(target))
    return {_word(each) for each in parts if isinstance(getattr(each, "ctx", None), ast.Store)} - {""}


def _uses(node: ast.stmt, head: list[ast.AST], imported: dict[str, str]) -> Iterator[tuple[int, str, list[str]]]:
    if isinstance(node, ast.Import):
        yield from ((node.lineno, each.name, []) for each in node.names if each.name.startswith("torch."))
    elif isinstance(node, ast.ImportFrom):
        yield from ((node.lineno, path, []) for _, path in _imports(node))
    inner = {each.value for each in head if isinstance(each, ast.Attribute)}
    calls = {each.func: each for each in head if isinstance(each, ast.Call)}
    for each in head:
        if isinstance(each, (ast.Attribute, ast.Name)) and each not in inner and isinstance(each.ctx, ast.Load):
            parts: list[str] = []
            root = each
            while isinstance(root, ast.Attribute):
                parts, root = [root.attr, *parts], root.value  # type: ignore[assignment]
            if isinstance(root, ast.Name) and root.id in imported:
                keywords = [word.arg for word in calls[each].keywords if word.arg] if each in calls else []
                yield each.lineno, ".".join([imported[root.id], *parts]), keywords


class _Guards:
    """The statements that run only after a test of the version or of a name, or inside a `try`."""

    def __init__(self, tree: ast.Module, words: dict[ast.stmt, set[str]]) -> None:
        self._words = words
        tests = {word for own in words.values() for word in own if _GUARD.search(word)}
        # Flags that are set in a `try`, as in `HAS_SIX = True` after an import.
        tried = (each for node in words if isinstance(node, ast.Try) for one in node.handlers for each in one.body)
        self._tests = _spread(
            {node: own for node, own in words.items() if not _makes_object(node)},
            tests | {name for each in tried for name in _given(each)},
        )
        self.statements: set[ast.AST] = set()
        self._visit(tree.body)
        definitions = [each for each in words if isinstance(each, _DEFINITIONS)]
        while new := [each for each in definitions if each not in self.statements and self._is_used_under_guard(each)]:
            self._add(new)
        # What the file supplies itself where torch lacks it.
        self.names = {name for each in self.statements if isinstance(each, ast.Assign) for name in _attributes(each)}

    def _visit(self, block: list[Any]) -> None:
        for at, node in enumerate(block):
            if self._words.get(node, set()) & self._tests and not isinstance(node, _DEFINITIONS):
                self._add([node])
                leaves = isinstance(node, ast.If) and any(isinstance(each, _LEAVES) for each in ast.walk(node))
                if leaves or isinstance(node, ast.Assert):
                    self._add(block[at:])
            elif isinstance(node, ast.Try) and any(_catches(each) for each in node.handlers):
                self._add([*node.body, *node.handlers, *node.orelse])
            elif isinstance(node, ast.With) and "suppress" in self._words[node]:
                self._add([node])
            for name in _BLOCKS:
                self._visit(getattr(node, name, []))

    def _add(self, nodes: list[Any]) -> None:
        self.statements.update(each for node in nodes for each in ast.walk(node) if isinstance(each, ast.stmt))

    def _is_used_under_guard(self, definition: Any) -> bool:
        users = [node for node, own in self._words.items() if definition.name in own]
        return bool(users) and all(each in self.statements for each in users)


def _makes_object(node: ast.AST) -> bool:
    """Return whether a statement makes an object, as `getattr(nn, name)()` does. That is no flag."""
    value = getattr(node, "value", None)
    return isinstance(value, ast.Call) and isinstance(value.func, ast.Call)


def _attributes(node: ast.Assign) -> list[str]:
    return [each.attr for each in node.targets if isinstance(each, ast.Attribute) and _word(each.value) != "self"]


def _catches(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool({_word(each) for each in ast.walk(handler.type)} - _NO_GUARD - {""})

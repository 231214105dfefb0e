"""Parses one of the user's files, finds what stands at a line, and knows what its imports call things."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from torchmatrix.jobs.fix.source import notebooks

Node = TypeVar("Node", bound=cst.CSTNode)
_NO_MODULE = cst.Module(body=())


class Uneditable(Exception):
    """Its text says why a file is left alone."""


class Part(NamedTuple):
    """A whole file, or one cell of a notebook."""

    tree: cst.Module
    lines_before: int


class Spelled(NamedTuple):
    code: str
    lacking_import: str = ""


def code_of(node: cst.CSTNode) -> str:
    return _NO_MODULE.code_for_node(node)


def dotted(node: cst.CSTNode) -> str:
    """Return `a.b.c`, or nothing for any other expression."""
    if isinstance(node, cst.Attribute):
        return f"{head}.{node.attr.value}" if (head := dotted(node.value)) else ""
    return node.value if isinstance(node, cst.Name) else ""


def last_word(node: cst.CSTNode) -> str:
    return node.attr.value if isinstance(node, cst.Attribute) else dotted(node)


class Source:
    """Lines are always those of the file as the user has it. A notebook's count through its code cells."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.is_notebook = path, name, path.suffix.lower() == ".ipynb"
        try:
            self.data = path.read_bytes()
            self.parts = list(self._parsed())
        except (OSError, ValueError, SyntaxError, cst.ParserSyntaxError) as error:
            raise Uneditable(f"{name} cannot be read for editing: {str(error).splitlines()[0]}") from None
        self._spans: dict[cst.CSTNode, tuple[int, int]] = {}
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        for tree, before in self.parts:
            self._index(tree, MetadataWrapper(tree, unsafe_skip_copy=True).resolve(PositionProvider), before)

    def _parsed(self) -> Iterator[Part]:
        if self.is_notebook:
            yield from (Part(cst.parse_module(cell.code), cell.lines_before) for cell in notebooks.cells(self.path))
        elif (tree := cst.parse_module(self.data)).bytes == self.data:
            yield Part(tree, 0)
        else:
            raise ValueError("its layout would not be kept")

    def _index(self, tree: cst.Module, positions: Mapping[cst.CSTNode, CodeRange], before: int) -> None:
        waiting: list[cst.CSTNode] = [tree]
        while waiting:
            node = waiting.pop()
            if span := positions.get(node):
                self._spans[node] = span.start.line + before, span.end.line + before
            self._parents |= dict.fromkeys(node.children, node)
            waiting += reversed(node.children)

    def line_of(self, node: cst.CSTNode) -> int:
        return self._spans[node][0]

    def all(self, kind: type[Node]) -> list[Node]:
        return [node for node in self._spans if isinstance(node, kind)]

    def above(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self._parents:
            yield (node := self._parents[node])

    def at(self, line: int, kind: type[Node]) -> list[Node]:
        """Return the nodes of the statement at a line, without its body. Those that begin on that line come first."""
        on_it = [node for node, (first, last) in self._spans.items() if first <= line <= last]
        owners = {self._statement_of(node) for node in on_it if isinstance(node, cst.BaseExpression)}
        found = [node for node in self.all(kind) if self._statement_of(node) in owners]
        return sorted(found, key=lambda node: (self.line_of(node) != line, self.line_of(node)))

    def _statement_of(self, node: cst.CSTNode) -> cst.CSTNode | None:
        kinds = cst.BaseSmallStatement | cst.BaseStatement | cst.Decorator
        return next((each for each in (node, *self.above(node)) if isinstance(each, kinds)), None)

    def statement_line(self, node: cst.CSTNode) -> cst.SimpleStatementLine | None:
        return next((each for each in self.above(node) if isinstance(each, cst.SimpleStatementLine)), None)

    def simple_lines(self, only_top: bool = False) -> list[cst.SimpleStatementLine]:
        lines = self.all(cst.SimpleStatementLine)
        return [each for each in lines if not only_top or isinstance(self._parents[each], cst.Module)]

    def last_import(self, before: int | None = None) -> cst.SimpleStatementLine | None:
        """Return the end of the first run of imports that has torch's, or else of the last run before a line."""
        found, has_torch = None, False
        for line in (each for each in self.simple_lines(True) if before is None or self.line_of(each) < before):
            imports = [each for each in line.body if isinstance(each, cst.Import | cst.ImportFrom)]
            if has_torch and not imports:
                break
            names = [name for each in imports for _, name in _bound(each)]
            if any(not name.startswith("__future__") for name in names):
                found, has_torch = line, has_torch or any(name.partition(".")[0] == "torch" for name in names)
        return found

    @functools.cached_property
    def _imports(self) -> list[cst.Import | cst.ImportFrom]:
        return [*self.all(cst.Import), *self.all(cst.ImportFrom)]

    def qualified(self, node: cst.CSTNode) -> str:
        """Return the full name of something imported, or of a base class's method behind `super()`."""
        if isinstance(node, cst.Attribute) and isinstance(node.value, cst.Call) and dotted(node.value.func) == "super":
            owner = next((each for each in self.above(node) if isinstance(each, cst.ClassDef)), None)
            base = next(filter(None, (self.qualified(each.value) for each in owner.bases)), "") if owner else ""
            return f"{base}.{node.attr.value}" if base else ""
        first, dot, rest = dotted(node).partition(".")
        known = dict(pair for each in self._imports for pair in _bound(each))
        return known[first] + dot + rest if first in known else ""

    def spelled(self, name: str, node: cst.CSTNode | None = None, module: str = "") -> Spelled:
        """Return how to write a full name at a node, with the aliases that hold there. `module` is the one it is in."""
        around = set(self.above(node)) if node else set()
        line = self.line_of(node) if node else None
        spellings = [
            alias + name.removeprefix(full)
            for each in self._imports
            if line is None or self.line_of(each) <= line
            if (block := self._parents[self._parents[each]]) in around or isinstance(block, cst.Module)
            for alias, full in _bound(each)
            if f"{name}.".startswith(f"{full}.")
        ]
        if spellings:
            return Spelled(min(spellings, key=len))
        top = name.partition(".")[0]
        if top not in self._words or top in ("torch", name):
            return Spelled(name, f"import {module or top}")
        return self.imported(name)

    def imported(self, name: str) -> Spelled:
        """Return how to write a full name with an import of just that name."""
        owner, _, word = name.rpartition(".")
        alias = f"{owner.rpartition('.')[2]}_{word}" if word in self._words else word  # or it would replace the user's
        return Spelled(alias, f"from {owner} import {word}{f' as {alias}' * (alias != word)}")

    @functools.cached_property
    def _words(self) -> set[str]:
        """The names that the file's code uses, outside its imports."""
        names = (each for each in self.all(cst.Name) if getattr(self._parents[each], "attr", None) is not each)
        return {each.value for each in names if not isinstance(self._statement_of(each), cst.Import | cst.ImportFrom)}

    def imports(self, module: str) -> bool:
        """Return whether the top of the file loads a module."""
        top = [each for each in self._imports if isinstance(self._parents[self._parents[each]], cst.Module)]
        names = [name for each in top if isinstance(each, cst.ImportFrom) for _, name in imported_names(each)]
        names += [alias.evaluated_name for each in top if isinstance(each, cst.Import) for alias in each.names]
        return any(f"{name}.".startswith(f"{module}.") for name in names)

    def defines(self, name: str) -> bool:
        return any(isinstance(each, cst.ClassDef | cst.FunctionDef) and each.name.value == name for each in self._spans)


def imported_names(node: cst.ImportFrom) -> list[tuple[cst.ImportAlias, str]]:
    """Return each name of an absolute import with its full name."""
    if node.relative or node.module is None or isinstance(node.names, cst.ImportStar):
        return []
    return [(each, f"{get_full_name_for_node(node.module)}.{each.evaluated_name}") for each in node.names]


def _bound(node: cst.Import | cst.ImportFrom) -> Iterator[tuple[str, str]]:
    if isinstance(node, cst.ImportFrom):
        yield from ((each.evaluated_alias or each.evaluated_name, name) for each, name in imported_names(node))
        return
    for each in node.names:
        top = each.evaluated_name.partition(".")[0]
        yield (each.evaluated_alias, each.evaluated_name) if each.evaluated_alias else (top, top)

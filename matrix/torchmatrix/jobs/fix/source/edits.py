"""Describes an edit on a file's own syntax tree, and renders a file with its edits.

A file is rendered in two layouts with the same statements. The user's has each new statement on a line of its own.
The one that is measured keeps every line's number, since the columns are matched and reported by their lines.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import libcst as cst

from torchmatrix.jobs.fix.source import notebooks
from torchmatrix.jobs.fix.source.reading import Source, code_of


class Rewrite(NamedTuple):
    node: cst.CSTNode
    change: Callable[[Any], cst.CSTNode]  # gets the node with the earlier edits; `pass` drops a statement


class Insert(NamedTuple):
    beside: cst.SimpleStatementLine
    code: str
    is_after: bool = True
    comment: str = ""
    guard: str = ""  # a condition that only the old release fails


class Edit(NamedTuple):
    source: Source
    line: int
    reason: str
    rewrites: Sequence[Rewrite] = ()
    inserts: Sequence[Insert] = ()
    is_exact: bool = False  # it is known to compute the same, even where it is not run
    replaces: Hashable = None  # an earlier edit with the same value gives way to this one
    question: str = "failure"
    mends: tuple[str, int] | None = None  # the place of the error that it is for
    is_late: bool = False  # that error showed only with the loops cut short, or on resuming
    is_optional: bool = False  # it only removes a warning


def joined(edits: Sequence[Edit], new: Edit) -> list[Edit]:
    return [*(each for each in edits if new.replaces is None or each.replaces != new.replaces), new]


def as_edited(node: Any, edits: Sequence[Edit]) -> Any:
    """Return a node with the rewrites of itself, though not those inside it."""
    found = node
    for each in (each for edit in edits for each in edit.rewrites if each.node is node):
        found = each.change(found)
    return found


def rendered(source: Source, edits: Sequence[Edit], keeps_lines: bool = False) -> bytes:
    editor = _Editor([each for each in edits if each.source is source], keeps_lines)
    before = [part.tree for part in source.parts]
    after = [tree.visit(editor) for tree in before]
    if source.is_notebook:
        return notebooks.with_cells(source.data, [tree.code for tree in before], [tree.code for tree in after])
    return after[0].bytes


class _Editor(cst.CSTTransformer):
    def __init__(self, edits: Sequence[Edit], keeps_lines: bool) -> None:
        self._keeps_lines = keeps_lines
        self._rewrites = [each for edit in edits for each in edit.rewrites]
        inserts = dict.fromkeys(each for edit in edits for each in edit.inserts)
        self._inserts = sorted(inserts, key=lambda each: not each.code.startswith(("import ", "from ")))

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        changes = [each.change for each in self._rewrites if each.node is original_node]
        for change in changes:
            updated_node = change(updated_node)
        if isinstance(original_node, cst.SimpleStatementLine):
            return self._with_inserts(original_node, updated_node)
        if changes and self._keeps_lines and isinstance(updated_node, cst.BaseExpression):
            return _padded(updated_node, _height(original_node) - _height(updated_node))
        return updated_node

    def _with_inserts(self, original: cst.SimpleStatementLine, line: cst.SimpleStatementLine) -> Any:
        own = [each for each in self._inserts if each.beside is original]
        before, after = ([each for each in own if each.is_after == side] for side in (False, True))
        if self._keeps_lines:
            body = [*map(_small, before), *line.body, *map(_small, after)]
            lacking = _height(original) - _height(line)
            filler = [cst.SimpleStatementLine([cst.Pass()])] * max(0, lacking)
            return cst.FlattenSentinel([line.with_changes(body=body), *filler])
        is_dropped = isinstance(line.body[0], cst.Pass) and not isinstance(original.body[0], cst.Pass)
        if not (own or is_dropped):
            return line
        lines = [*map(_whole, before), line.with_changes(leading_lines=()), *map(_whole, after)]
        if is_dropped and len(line.body) == 1 and after:
            lines[len(before) : len(before) + 2] = [lines[len(before)].with_changes(body=[_small(after[0])])]
        elif is_dropped and len(line.body) == 1 and not (own or line.leading_lines or line.trailing_whitespace.comment):
            return cst.RemovalSentinel.REMOVE
        lines[0] = lines[0].with_changes(leading_lines=[*line.leading_lines, *lines[0].leading_lines])
        return cst.FlattenSentinel(lines)


def _small(insert: Insert) -> cst.BaseSmallStatement:
    return cst.ensure_type(cst.parse_statement(insert.code), cst.SimpleStatementLine).body[0]


def _whole(insert: Insert) -> cst.SimpleStatementLine | cst.If:
    line = cst.SimpleStatementLine([_small(insert)])
    whole = cst.If(cst.parse_expression(insert.guard), cst.IndentedBlock([line])) if insert.guard else line
    comment = [cst.EmptyLine(comment=cst.Comment(f"# {insert.comment}"))] if insert.comment else []
    return whole.with_changes(
        leading_lines=[*[cst.EmptyLine(indent=False)] * (insert.is_after and bool(comment)), *comment]
    )


def _height(node: cst.CSTNode) -> int:
    return code_of(node).count("\n")


def _padded(node: cst.BaseExpression, lacking: int) -> cst.BaseExpression:
    if lacking <= 0:
        return node
    gap = cst.ParenthesizedWhitespace(empty_lines=[cst.EmptyLine()] * (lacking - 1))
    return node.with_changes(lpar=[cst.LeftParen(), *node.lpar], rpar=[*node.rpar, cst.RightParen(gap)])

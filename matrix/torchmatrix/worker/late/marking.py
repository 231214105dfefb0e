"""Adds calls to the user's loops, counters and comparisons. Each call returns what it is given, until a loop is cut."""

from __future__ import annotations

import ast
import re
from typing import Any

from torchmatrix.worker.late.schedule import Counter, Test
from torchmatrix.worker.late.shortening import Shortener
from torchmatrix.worker.programs.loops import described
from torchmatrix.worker.programs.rewriting import has_numba, insert_first, is_compiled

_HOOKS = "__torchmatrix_late__"
_BRINGS_HOOKS = f"from torchmatrix.worker.late.shortening import hooks as {_HOOKS}"
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq, ast.In)
_COUNTS_STEPS = re.compile(r"(?i)step|iter|epoch")


def mark(tree: ast.Module, path: str, shortener: Shortener) -> None:
    if not has_numba(tree):
        tests = (each for each in ast.walk(tree) if isinstance(each, ast.Compare) or _is_remainder(each))
        _Marking(path, shortener, {_name(each) for test in tests for each in ast.walk(test)}).visit(tree)
        insert_first(tree, _BRINGS_HOOKS)


class _Marking(ast.NodeTransformer):
    def __init__(self, path: str, shortener: Shortener, compared: set[str]) -> None:
        self._path, self._shortener, self._compared = path, shortener, compared

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if node.name == "forward" or is_compiled(node) else self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        loop = described(node, self._path)
        self.generic_visit(node)
        if loop:
            node.iter = _call(node.iter, "over", loop.boundary, node.iter)
        return node

    def visit_While(self, node: ast.While) -> Any:
        loop = described(node, self._path)
        self.generic_visit(node)
        if not loop:
            return node
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [_call(node, "goes_on", loop.boundary), node.test]), node)
        begins, ends = (_at(node, ast.Expr(_call(node, name, loop.boundary))) for name in ("begins", "ends"))
        return [begins, ast.copy_location(ast.Try([node], [], [], [ends]), node)]

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        first = node.generators[0]
        if not first.is_async and any(isinstance(each, ast.Call) for each in ast.walk(node.elt)):
            first.iter = _call(first.iter, "over", f"{self._path}:{node.lineno}", first.iter)  # not a patch
        return node

    visit_GeneratorExp = visit_ListComp

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, (ast.Add, ast.Sub)):
            node.value = self._counted(node.target, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        total, name = node.value, _name(node.targets[0])
        if isinstance(total, ast.BinOp) and isinstance(total.op, ast.Add) and name and name == _name(total.left):
            total.right = self._counted(total.left, total.right)  # not a patch
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        left, right, order = node.left, node.comparators[0], node.ops[0]
        if len(node.ops) > 1 or not isinstance(order, _ORDERS) or not all(map(_may_be_number, (left, right))):
            return self.generic_visit(node)
        node.comparators[0] = self.visit(right)
        if _is_remainder(left):
            number = self._mark_remainder(left)
            if isinstance(order, (ast.Eq, ast.NotEq)):
                node.comparators[0] = _call(right, "remainder", number, node.comparators[0])
            return node
        number = self._shortener.add(Test(type(order).__name__))
        node.left = _call(left, "left", number, self.visit(left))
        node.comparators[0] = _call(right, "right", number, node.comparators[0])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not _is_remainder(node):
            return self.generic_visit(node)
        self._mark_remainder(node)
        return node

    def _mark_remainder(self, node: Any) -> int:
        number = self._shortener.add(Test("Mod"))
        node.left = _call(node.left, "left", number, self.visit(node.left))
        node.right = _call(node.right, "right", number, self.visit(node.right))
        return number

    def _counted(self, target: ast.expr, amount: ast.expr) -> ast.expr:
        """Mark what is added to a variable that may steer the program. Sums for an average stay as they are."""
        name = _name(target)
        if name and (name in self._compared or _COUNTS_STEPS.search(name)):
            return _call(amount, "counted", self._shortener.add(Counter()), amount)
        return amount


def _name(node: Any) -> str:
    """Return the last word of `step`, `self.step` or `state["step"]`."""
    if isinstance(node, ast.Subscript):
        key = node.slice.value if type(node.slice).__name__ == "Index" else node.slice  # type: ignore[attr-defined]
        return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else ""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _is_remainder(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and _may_be_number(node.left)


def _may_be_number(node: ast.expr) -> bool:
    return type(node.value) in (int, float) if isinstance(node, ast.Constant) else not isinstance(node, ast.JoinedStr)


def _call(at: ast.AST, name: str, first: str | int, *others: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_HOOKS, ast.Load()), name, ast.Load())
    call: ast.expr = _at(at, ast.Call(function, [ast.Constant(first), *others], []))
    return call


def _at(place: Any, node: Any) -> Any:
    """Put a new node at the start of another, so that no other line seems to have run."""
    node.lineno = node.end_lineno = getattr(place, "lineno", 1)
    node.col_offset = node.end_col_offset = getattr(place, "col_offset", 0)
    return node

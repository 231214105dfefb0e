"""Compiles the user's files with a few calls added, so that clock readings can stay plain numbers.

The calls go to `clocks.Hooks`, and return what the code that they replace would. Files on disk are never changed.
"""

from __future__ import annotations

import ast
import re
from types import CodeType
from typing import Any, Callable, NamedTuple

from torchmatrix.worker import patches
from torchmatrix.worker.outputs.templates import Templates, machine_lines
from torchmatrix.worker.programs.loops import Loops, LoopText, bounds, described, own_jumps
from torchmatrix.worker.programs.taint import Taint
from torchmatrix.worker.programs.turns import Turns

HOOKS = "__torchmatrix__"  # a global of each file that needs it, since Dynamo takes no new builtins
_BRINGS_HOOKS = f"from torchmatrix.worker.programs.clocks import hooks as {HOOKS}"
_OPERATORS = {ast.Sub: "minus", ast.Mult: "times", ast.Div: "over"}
_COMPILERS = re.compile(r"'(compile|[a-z]?jit)'")  # decorators whose functions are left as they are
_FOR_SETTINGS = ("os", "sys", "warnings", "logging")  # programs call these between their imports
_DESCRIPTORS = ("staticmethod", "classmethod", "property")


class Loop(NamedTuple):
    """A `for` loop whose variables may say what a timer inside it times."""

    first_line: int
    last_line: int
    variables: list[str]


class Rewriter:
    def __init__(self, step: str, main_loops: Loops, hooks_loop: Callable[[str], bool]) -> None:
        self._step, self._main_loops, self._hooks_loop = step, main_loops, hooks_loop
        self.loops: dict[str, list[Loop]] = {}  # by file, the outermost first
        self.machine_lines: dict[str, dict[int, Templates]] = {}  # by file: those that print facts of the machine
        self.sources: dict[str, str | bytes] = {}  # by file
        self.mark: Callable[[ast.Module, str], None] = lambda tree, path: None  # adds calls of its own
        self.marks_imports = False  # the end of those that the main file begins with

    def compile(self, source: str | bytes, path: str, is_main: bool = False, flags: int = 0) -> CodeType:
        self.sources[path] = source
        try:
            return self._hooked(source, path, is_main, flags)
        except RecursionError:  # Python compiles longer expressions from text than from a tree
            code: CodeType = compile(source, path, "exec", flags, dont_inherit=True)
            return code

    def _hooked(self, source: str | bytes, path: str, is_main: bool, flags: int) -> CodeType:
        tree: Any = compile(source, path, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        taint, nodes = Taint(tree), list(ast.walk(tree))
        self.loops[path] = [_loop(node) for node in nodes if isinstance(node, ast.For)]
        self.machine_lines[path] = machine_lines(tree)
        self._main_loops.add(path, hook_loops(tree, path, self._hooks_loop))
        hooked = _Hooking(taint, self._step, _entry_points(tree) if is_main else None).visit(tree)
        if is_main and self.marks_imports:
            _mark_end_of_imports(hooked)
        if any(getattr(node, "id", "") == HOOKS for node in ast.walk(hooked)):
            insert_first(hooked, _BRINGS_HOOKS)
        self.mark(hooked, path)
        code: CodeType = compile(ast.fix_missing_locations(hooked), path, "exec", flags, dont_inherit=True)
        return code

    def rewrite_imports(self, is_users: Callable[[str], bool], turns: Turns) -> None:
        """Compile the user's own modules here too. Their bytecode is not stored, so no cache holds our calls."""

        def get_code(real: Any, own: Any, name: str) -> Any:
            if not is_users(own.path):
                return real(own, name)
            began_s = turns.now_s()
            code = self.compile(own.get_data(own.path), own.path)
            turns.import_s += turns.now_s() - began_s
            return code

        patches.replace("importlib.machinery:SourceFileLoader.get_code", patches.around(get_code), needed_by=["time"])


def insert_first(tree: ast.Module, statement: str) -> None:
    is_head = (isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
    after = max((at for at, each in enumerate(is_head, 1) if each), default=ast.get_docstring(tree) is not None)
    tree.body[after:after] = ast.parse(statement).body


def _mark_end_of_imports(tree: ast.Module) -> None:
    """Add a call before the first statement that may do work."""

    def may_work(node: ast.AST) -> bool:
        while isinstance(node, (ast.Call, ast.Attribute)):
            node = node.func if isinstance(node, ast.Call) else node.value
        return getattr(node, "id", "") not in _FOR_SETTINGS

    for at, statement in enumerate(tree.body):
        inside = ast.walk(statement)
        if any(isinstance(e, (ast.For, ast.While)) or (isinstance(e, ast.Call) and may_work(e)) for e in inside):
            tree.body.insert(at, ast.copy_location(ast.Expr(_hook(statement, "imported")), statement))
            return


def has_numba(tree: ast.Module) -> bool:
    return any(isinstance(node, (ast.Import, ast.ImportFrom)) and "numba" in ast.dump(node) for node in tree.body)


def hook_loops(tree: ast.Module, path: str, is_wanted: Callable[[str], bool]) -> list[LoopText]:
    """Add a call where each wanted loop begins, and wherever a pass of it ends. Return those loops.

    Where all are wanted, the numbers that may end them are read too.
    """
    found, ends, waiting = [], {}, [*tree.body]
    uses_numba = has_numba(tree)
    while waiting:
        node: Any = waiting.pop()
        if isinstance(node, ast.FunctionDef) and (uses_numba or node.name == "forward" or is_compiled(node)):
            continue
        waiting += [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]  # type: ignore[misc]
        if isinstance(node, (ast.For, ast.While)) and (loop := described(node, path)) and is_wanted(loop.boundary):
            found.append(loop)
            passed = ast.copy_location(ast.Expr(_hook(node, "passed", ast.Constant(loop.boundary))), node)
            ends.update(dict.fromkeys(own_jumps(node, ast.Continue), passed))
            for number, test in enumerate(bounds(node) if is_wanted("") else ()):
                _hook_bound(test, ast.Constant(loop.boundary), ast.Constant(number))
            node.body.append(passed)
            if isinstance(node, ast.For):
                node.iter = _hook(node.iter, "entered", node.iter, ast.Constant(loop.boundary))
    before_continuing = {"visit_Continue": lambda _, node: [ends[node], node] if node in ends else node}
    type("Continuing", (ast.NodeTransformer,), before_continuing)().visit(tree)
    return found


def _hook_bound(node: ast.Compare, *where: ast.expr) -> None:
    node.left = _hook(node, "compared", node.left, *where, ast.Constant(True))
    node.comparators = [_hook(node, "compared", node.comparators[0], *where, ast.Constant(False))]


def is_compiled(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    return any(_COMPILERS.search(ast.dump(each)) for each in node.decorator_list)


class _Hooking(ast.NodeTransformer):
    def __init__(self, taint: Taint, step: str, entry_points: set[str] | None) -> None:
        self._taint, self._step, self._entry_points = taint, step.split("."), entry_points
        self._scope: list[str] = []
        self._loop: ast.For | ast.While | None = None

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        name = _OPERATORS.get(type(node.op))
        is_hooked = name and self._taint.touches(node)
        self.generic_visit(node)
        return _hook(node, str(name), node.left, node.right) if is_hooked else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("now", "utcnow"):
            return _hook(node, "moment", node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "timestamp" and not node.args + node.keywords:
            return _hook(node, "timestamp", node.func.value)
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        outer, self._loop = self._loop, node
        self._visit_guarded(node, isinstance(node, ast.While))
        self._loop = outer
        return node

    visit_While = visit_For

    def visit_If(self, node: ast.If) -> ast.AST:
        self._visit_guarded(node, any(isinstance(each, (ast.Break, ast.Return)) for each in node.body))
        return node

    def visit_Break(self, node: ast.Break | ast.Return) -> Any:
        """Note where the main script leaves work undone. A return that gives a result is the work's own end."""
        self.generic_visit(node)
        is_main_code = self._entry_points is not None and self._entry_points >= set(self._scope)
        gives_up = isinstance(getattr(node, "value", None) or ast.Constant(None), ast.Constant)
        noted = ast.copy_location(ast.Expr(_hook(node, "leaves", ast.Constant(node.lineno))), node)
        return [noted, node] if is_main_code and gives_up else node

    visit_Return = visit_Break

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.AST:
        outer, self._loop = self._loop, None
        self._scope.append(node.name)
        if not is_compiled(node):
            self.generic_visit(node)
        length = min(len(self._scope), len(self._step))
        if self._scope[-length:] == self._step[-length:] and length >= min(2, len(self._step)) and _is_function(node):
            place = sum(getattr(each, "id", "") in _DESCRIPTORS for each in node.decorator_list)
            first = node.decorator_list[0] if node.decorator_list else node
            node.decorator_list.insert(place, ast.copy_location(_hook(node, "step").func, first))
        self._scope.pop()
        self._loop = outer
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def _visit_guarded(self, node: Any, ends_loop: bool) -> None:
        """Visit a statement whose test may be a deadline, as in `while time.time() - began < 1`."""
        tests = [each for each in ast.walk(node.test) if isinstance(each, ast.Compare)] if ends_loop else []
        if self._loop is None or not any(map(self._taint.touches, tests)):
            self.generic_visit(node)
            return
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        lines = ast.Constant(self._loop.lineno), ast.Constant(self._loop.end_lineno)
        node.test = _hook(test, "deadline", test, ast.Constant(isinstance(node, ast.If)), *lines)


def _hook(at: ast.AST, name: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _is_function(node: ast.AST) -> bool:
    return not isinstance(node, ast.ClassDef)


def _entry_points(tree: ast.Module) -> set[str]:
    """Return the plain functions that the file calls once, at its top level, as it would `main()`."""
    plain = {node.name for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list}
    top = [each for node in tree.body for each in (node.body if isinstance(node, ast.If) else [node])]
    statements = [node for node in top if isinstance(node, (ast.Expr, ast.Raise))]
    return plain & {getattr(each, "id", "") for node in statements for each in ast.walk(node)}


def _loop(node: ast.For) -> Loop:
    called = getattr(getattr(node.iter, "func", None), "id", "")
    variables = [each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)]
    counts = called == "range" and len(getattr(node.iter, "args", ())) < 3
    return Loop(node.lineno, node.end_lineno or 0, [] if counts else variables[called == "enumerate" :])

"""Reads a file's cases from its syntax. Nothing is ever executed to find out what a file is."""

import ast
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from torchmatrix.case import Declaration, declare, expand
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.parsing import parse, read_source

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BINDINGS = DEFINITIONS | ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign
LOADER = "function"
LONGEST_SOURCE = 20_000


class SourceFile:
    def __init__(self, path: Path, typed: str) -> None:
        self.path, self.typed = path.absolute(), typed
        self.digest, self.text = read_bytes(path)[0], read_source(path)
        self.tree = parse(self.text, path)
        self._lines = self.text.split("\n")
        self.functions = {node.name: node for node in self.tree.body if isinstance(node, ast.FunctionDef)}
        self._uses = set(self._uses_of_case())

    @property
    def declares_cases(self) -> bool:
        return bool(self._uses)

    @property
    def only_defines(self) -> bool:
        """Whether running the file would call none of what it defines, and make nothing but constants and inputs."""
        body = self.tree.body[1:] if ast.get_docstring(self.tree) is not None else self.tree.body
        defined = {node.name for node in body if isinstance(node, DEFINITIONS)}
        assigned = (node.value for node in body if isinstance(node, ast.Assign | ast.AnnAssign) and node.value)
        calls = [each for value in assigned for each in ast.walk(value) if isinstance(each, ast.Call)]
        runs_function = any(_name(call.func) in self.functions for call in calls)
        return bool(defined) and all(isinstance(node, _BINDINGS) for node in body) and not runs_function

    def decorator(self, function: ast.FunctionDef) -> ast.expr | None:
        return next((d for d in function.decorator_list if getattr(d, "func", d) in self._uses), None)

    def binds(self, name: str) -> bool:
        """Return whether an assignment, an import or a definition at any depth binds the name."""
        names = (_name(n) or getattr(n, "asname", None) or getattr(n, "name", None) for n in ast.walk(self.tree))
        return name in names

    def declared(self) -> list[Case] | None:
        """Return the decorated cases; None if they are known only once the file has run."""
        marked = {name: mark for name, node in self.functions.items() if (mark := self.decorator(node))}
        if len(marked) != len(self._uses):
            return None
        cases = []
        for name, mark in marked.items():
            try:
                options = {str(word.arg): self._literal(word.value) for word in getattr(mark, "keywords", ())}
            except (ValueError, TypeError):
                return None
            if getattr(mark, "args", None) or "None" in options:
                return None
            try:
                cases += self.cases_of(name, declare(**options))
            except (ValueError, TypeError) as error:
                raise InputError(f"{self.typed}, line {mark.lineno}: {str(error).replace('declare', 'case')}") from None
        return cases

    def undecorated(self) -> list[Case]:
        """Return the functions that take nothing and give something to time, if the file does nothing when run."""
        if not self.only_defines:
            return []
        used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        makers = [name for name, node in self.functions.items() if name not in used and _makes_callable(node)]
        return [case for name in makers if not name.startswith("_") for case in self.cases_of(name, declare())]

    def cases_of(self, function: str, declaration: Declaration) -> list[Case]:
        node = self.functions.get(function)
        is_generator = node is not None and any(isinstance(n, ast.Yield | ast.YieldFrom) for n in _own_nodes(node))
        return [
            self.case(
                id=case_id,
                function=function,
                position=position,
                is_sequence=is_generator,
                doc=(ast.get_docstring(node) if node else None) or "",
                **{key: value for key, value in declaration._asdict().items() if key != "params"},
            )
            for position, (case_id, _) in enumerate(expand(self.path.stem, function, declaration))
        ]

    def case(self, *, function: str, doc: str, is_sequence: bool, **fields: Any) -> Case:
        for text in fields.get("requires", ()):
            try:
                Requirement(text)
            except (InvalidRequirement, TypeError):
                raise InputError(f"{self.typed}: requires={text!r} is not a requirement such as 'torch>=2.0'") from None
        node = self.functions.get(function)
        first = min([node.lineno, *(mark.lineno for mark in node.decorator_list)]) if node else 1
        source = "\n".join(self._lines[first - 1 : node.end_lineno]) if node else ""
        fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
        return Case(
            file=str(self.path),
            function=function,
            kind="sequence" if is_sequence else "steady",
            loader=LOADER,
            target=f"{self.typed}::{function}" if function and not (node and self.decorator(node)) else self.typed,
            doc=doc or (ast.get_docstring(self.tree) if len(self.functions) == 1 else None) or "",
            source=source[:LONGEST_SOURCE],
            digest=self.digest,
            **fields,
        )

    def _uses_of_case(self) -> Iterator[ast.AST]:
        nodes = list(ast.walk(self.tree))
        names, packages = set(), set()
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module in ("torchmatrix", "torchmatrix.case"):
                names |= {alias.asname or "case" for alias in node.names if alias.name in ("case", "*")}
            elif isinstance(node, ast.Import):
                packages |= {alias.asname or alias.name for alias in node.names if alias.name == "torchmatrix"}
        for node in nodes:
            by_name = isinstance(node, ast.Name) and node.id in names
            if by_name or (isinstance(node, ast.Attribute) and node.attr == "case" and _name(node.value) in packages):
                yield node

    def _literal(self, node: ast.expr) -> Any:
        """Evaluate a literal, or a constant of the module that holds one. Raises ValueError for anything else."""
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {ast.literal_eval(key or node): self._literal(value) for key, value in pairs}
        if not isinstance(node, ast.Name):
            return ast.literal_eval(node)
        assigned = [n.value for n in self.tree.body if isinstance(n, ast.Assign) and _name(n.targets[0]) == node.id]
        changes = rf"\b{node.id}\s*(?:[-+*|]?=(?!=)|\.(?:append|extend|insert|update|pop|remove|add|sort)|\[.*\]\s*=)"
        if len(assigned) != 1 or len(re.findall(changes, self.text)) != 1:
            raise ValueError(node.id)
        return self._literal(assigned[0])


def read_bytes(path: Path) -> tuple[str, bytes]:
    """Return a file's digest and contents."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return hashlib.sha256(data).hexdigest()[:16], data


def _name(node: ast.AST | None) -> str | None:
    return node.id if isinstance(node, ast.Name) else None


def _own_nodes(function: ast.AST) -> Iterator[ast.AST]:
    waiting = list(ast.iter_child_nodes(function))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, DEFINITIONS | ast.Lambda):
            waiting += ast.iter_child_nodes(node)


def _makes_callable(function: ast.FunctionDef) -> bool:
    nodes = list(_own_nodes(function))
    inner = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    given = [node.value for node in nodes if isinstance(node, ast.Return | ast.Yield)]
    needs_arguments = len(function.args.args) > len(function.args.defaults)
    return not needs_arguments and any(isinstance(value, ast.Lambda) or _name(value) in inner for value in given)

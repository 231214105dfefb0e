"""A lint rule: in `worker/`, only `patches.py` replaces what belongs to torch, Python or a library.

It reports `setattr`, and an assignment to an attribute unless that is a field which our own classes declare and the
value is no function. Mark a line that only sets another's data with `# not a patch`.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

WORKER = Path(__file__).parents[1] / "matrix/torchmatrix/worker"
REGISTRY = "patches.py"
MARK = "# not a patch"
DATA = ("node", "tree", "frame", "error", "call")  # variables that hold syntax trees, frames, exceptions and events


def assigned(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """Yield each target of an assignment, with the whole value."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from ((each, node.value) for each in getattr(target, "elts", [target]))


def is_on_self(target: ast.expr) -> bool:
    return isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self"


def fields(tree: ast.Module) -> set[str]:
    """Return the names that a file gives to its instances', its classes' and its own variables."""
    scopes = [tree, *(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))]
    lines = [line for scope in scopes for line in scope.body if isinstance(line, ast.Assign | ast.AnnAssign)]
    declared = {target.id for line in lines for target, _ in assigned(line) if isinstance(target, ast.Name)}
    return declared | {target.attr for target, _ in assigned(tree) if is_on_self(target)}


def patched_lines(source: str, own_fields: set[str]) -> list[int]:
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    foreign = {alias.asname or alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    found = {node.lineno for node in nodes if isinstance(node, ast.Name) and node.id in ("setattr", "delattr")}
    for target, value in assigned(tree):
        if isinstance(target, ast.Attribute) and not is_on_self(target):
            owner, given = ast.unparse(target).partition(".")[0], value.args if isinstance(value, ast.Call) else [value]
            is_function = any(isinstance(each, ast.Lambda) or getattr(each, "id", "") in functions for each in given)
            is_wrapper = ast.unparse(target) in (ast.unparse(each) for each in given if each)
            is_own = target.attr in own_fields and owner not in {*foreign, "torch"}
            is_own |= target.attr.startswith("_torchmatrix")  # a note of ours on another's object
            if owner not in DATA and (not is_own or is_wrapper or (is_function and owner != "self")):
                found.add(target.lineno)
    lines = source.splitlines()
    return sorted(number for number in found if MARK not in lines[number - 1])


def main() -> int:
    sources = {path: path.read_text(encoding="utf-8") for path in sorted(WORKER.rglob("*.py"))}
    own_fields = {name for source in sources.values() for name in fields(ast.parse(source))}
    found = [
        f"{path}:{line}: replace it through worker/patches.py, or mark the line with `{MARK}`"
        for path, source in sources.items()
        if path != WORKER / REGISTRY
        for line in patched_lines(source, own_fields)
    ]
    print("\n".join(found) or "All patches go through the registry.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

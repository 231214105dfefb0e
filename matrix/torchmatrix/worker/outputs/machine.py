"""Finds in a file's syntax the expressions that hold nothing but facts of the release or the machine."""

from __future__ import annotations

import ast
import collections
import re

# What Python, torch and psutil call such facts.
_SOURCES = re.compile(
    r"__version__|__config__|__file__|version_info|python_version|git_version|executable|get(pid|hostname)|uname"
    r"|get_num_\w*threads|cpu_count|device_count|is_(\w+_)?(available|built|supported)|get_(device|cpu|arch)_\w+"
    r"|(max_)?memory_(allocated|reserved|cached)|memory_(stats|summary|info|percent)|mem_get_info|virtual_memory"
    r"|getrusage|get_traced_memory|key_averages|get_pretty_env_info|getsize|st_size"
)
_MODULES = re.compile(r"\b(torch\.(version|backends)|sys\.version|platform\.\w+|metadata\.version)\b")
_PLAIN = ("abs", "float", "int", "max", "min", "round", "str", "repr", "tuple")


class Machine:
    """An expression that also uses anything else is none, and neither is a name that ever gets anything else."""

    def __init__(self, tree: ast.AST) -> None:
        values: dict[str, list[ast.AST | None]] = collections.defaultdict(list)
        nodes = list(ast.walk(tree))
        assigned = {id(to): node.value for node in nodes if isinstance(node, ast.Assign) for to in node.targets}
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                values[node.id].append(assigned.get(id(node)))
            elif isinstance(node, ast.arg):
                values[node.arg].append(None)
        self._values = values

    def holds(self, node: ast.AST) -> bool:
        return self._kind(node, ()) == "machine"

    def _kind(self, node: ast.AST | None, names: tuple[str, ...]) -> str:
        """Return `machine`, `constant` or `other`. `names` are those whose values are being looked at."""
        if isinstance(node, ast.Constant):
            return "constant"
        if _SOURCES.fullmatch(getattr(node, "attr", getattr(node, "id", ""))) or _MODULES.match(_dotted(node)):
            return "machine"
        parts: list[ast.AST | None] = [None]
        if isinstance(node, ast.Name) and node.id not in names and len(names) < 4:
            parts, names = self._values.get(node.id, parts), (*names, node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript, ast.FormattedValue)):
            parts = [node.value]
        elif isinstance(node, ast.Call):
            parts = [*node.args] if getattr(node.func, "id", "") in _PLAIN else [node.func]
            if parts == [node.func] and self._kind(node.func, names) == "constant":
                parts = [*node.args, *(each.value for each in node.keywords)]  # a method of a text
        elif isinstance(node, (ast.BinOp, ast.Tuple, ast.JoinedStr)):
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        kinds = {"other" if each is None else self._kind(each, names) for each in parts}
        return "other" if "other" in kinds else "machine" if "machine" in kinds else "constant"


def _dotted(node: ast.AST | None) -> str:
    return f"{_dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")

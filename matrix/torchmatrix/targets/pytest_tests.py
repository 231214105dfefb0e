"""Target source: a file, folder or node id of pytest's."""

import ast
import os
import re
from functools import partial

from torchmatrix.config.values import nearest
from torchmatrix.errors import InputError
from torchmatrix.targets.listed import framework_cases
from torchmatrix.targets.typed import Found, Target, Unlisted

_TEST_FILE = re.compile(r"test_.*|.*_test")
# With its plugin, since a project's `addopts` may hold that plugin's options.
_NEEDS = ("pytest", "pytest-benchmark")


def find(target: Target) -> Found:
    if not (target.is_file and holds_tests(target)):
        return ()
    names = {node.name for node in ast.walk(target.python.tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    path = list(filter(None, target.wanted.partition("[")[0].split("::")))
    inherits = any(isinstance(node, ast.ClassDef) and node.bases for node in target.python.tree.body)
    for name in path[:1] if inherits else path:
        if not target.python.binds(name):
            raise InputError(f"{target.name} has no test {name!r}; {nearest(name, names)}")
    first = next(iter(path), "")
    is_other_function = first in target.python.functions and not first.startswith("test")
    return () if is_other_function else [unlisted(target)]


def holds_tests(target: Target) -> bool:
    """Return whether a file is one of tests. One that runs them itself, or has cases, is what it always was."""
    source = target.python
    tests = [n for n in ast.walk(source.tree) if isinstance(n, ast.FunctionDef) and n.name.startswith("test")]
    if not tests or source.declares_cases or source.undecorated():
        return False
    if any(argument.arg == "benchmark" for test in tests for argument in test.args.args):
        return True
    names = {test.name for test in tests}
    calls_them = any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(source.tree))
    has_main = any(isinstance(node, ast.If) and "__main__" in ast.dump(node.test) for node in source.tree.body)
    return not calls_them and not has_main and (source.only_defines or bool(_TEST_FILE.fullmatch(target.path.stem)))


def unlisted(target: Target) -> Unlisted:
    cases = partial(framework_cases, target, "pytest_tests", (), os.path.relpath)
    return Unlisted(target.path.absolute(), target.python.digest if target.is_file else "", cases, _NEEDS)

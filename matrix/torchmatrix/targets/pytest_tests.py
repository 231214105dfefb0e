"""Target source: a file, folder or node id of pytest's."""

import ast
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from torchmatrix.config.values import nearest
from torchmatrix.errors import InputError
from torchmatrix.targets.listed import framework_cases
from torchmatrix.targets.pytest_rules import OWN_FILES, Rules, rules_for
from torchmatrix.targets.syntax import DEFINITIONS
from torchmatrix.targets.typed import Found, Target, Unlisted

LOADER = "pytest_tests"
# With its plugin, since a project's `addopts` may hold that plugin's options.
_NEEDS = ("pytest", "pytest-benchmark")
_STARTS_A_RUNNER = re.compile(r"\b(unittest|pytest|absltest)\.main\(")


def find(target: Target) -> Found:
    if not (target.is_file and holds_tests(target, rules := rules_for(target.path))):
        return ()
    names = {node.name for node in ast.walk(target.python.tree) if isinstance(node, DEFINITIONS)}
    path = list(filter(None, target.wanted.partition("[")[0].split("::")))
    inherits = any(isinstance(node, ast.ClassDef) and node.bases for node in target.python.tree.body)
    for name in path[:1] if inherits else path:
        if not target.python.binds(name):
            raise InputError(f"{target.name} has no test {name!r}; {nearest(name, names)}")
    first = next(iter(path), "")
    is_other_function = first in target.python.functions and not rules.takes_function(first)
    return () if is_other_function else [unlisted(target, [target.path])]


def holds_tests(target: Target, rules: Rules) -> bool:
    """Return whether a file is one of tests. One that runs them itself, or has cases, is what it always was."""
    source = target.python
    tests, is_named_so = rules.tests_in(source.tree), rules.takes_file(target.path)
    if (
        not (tests or (is_named_so and rules.inherits_tests(source.tree)))
        or source.declares_cases
        or source.undecorated()
    ):
        return False
    if any(argument.arg == "benchmark" for test in tests for argument in test.args.args):
        return True
    names = {test.name for test in tests}
    calls_them = any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(source.tree))
    mains = [node for node in source.tree.body if isinstance(node, ast.If) and "__main__" in ast.dump(node.test)]
    has_main = any(not _STARTS_A_RUNNER.search(ast.unparse(node)) for node in mains)
    return not calls_them and not has_main and (source.only_defines or is_named_so)


def without_helpers(target: Target, files: Sequence[Path]) -> list[Path]:
    """Return a folder's files but those beside tests, where a function that returns one is a helper or a fixture."""
    rules = rules_for(target.path)
    sources = {path: Target(str(path), target.settings) for path in files}
    of_tests = {path.parent for path in files if rules.takes_file(path) and holds_tests(sources[path], rules)}
    is_helper = {path: path.parent in of_tests or path.name == "conftest.py" for path in files}
    return [path for path in files if not is_helper[path] or sources[path].python.declares_cases]


def in_folder(target: Target, files: Sequence[Path]) -> Found:
    """Return the tests among a folder's files, if it has any."""
    rules, sources = rules_for(target.path), [Target(str(path), target.settings) for path in files]
    if not any(holds_tests(source, rules) for source in sources):
        return ()
    trees = {source.path: source.python.tree for source in sources if rules.takes_file(source.path)}
    return [unlisted(target, [path for path, t in trees.items() if rules.tests_in(t) or rules.inherits_tests(t)])]


def unlisted(target: Target, files: Sequence[Path]) -> Unlisted:
    cases = partial(framework_cases, target, LOADER, (os.path.abspath(target.path),), os.path.relpath)
    folders = {folder for file in files for folder in file.absolute().parents}
    of_pytest = [folder / name for folder in folders for name in ("conftest.py", *OWN_FILES)]
    benchmarks = (*map(Path.absolute, files), *filter(os.path.isfile, of_pytest))
    return Unlisted(target.path.absolute(), target.python.digest if target.is_file else "", cases, _NEEDS, benchmarks)

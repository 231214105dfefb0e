"""Sentences are made last. Only the migration of stored runs may look inside one."""

import ast
from pathlib import Path

import pytest

import torchmatrix

PACKAGE = Path(torchmatrix.__file__).parent
# The fields and variables that hold sentences of ours. `message` and `error` hold a program's own words.
SENTENCES = {"summary", "answer", "answers", "note", "notes", "output_note", "detail", "remark"}
READERS = {"startswith", "endswith", "find", "index", "count", "partition", "rpartition", "replace", "removesuffix"}
PATTERNS = {"search", "match", "fullmatch", "findall"}


def is_sentence(node):
    if isinstance(node, ast.Subscript):
        return is_sentence(node.value) or getattr(node.slice, "value", None) in SENTENCES
    return getattr(node, "attr", getattr(node, "id", None)) in SENTENCES


def is_text(node):
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def reads_a_sentence(node):
    if isinstance(node, ast.Compare):
        left, right = node.left, node.comparators[0]
        looks_inside = isinstance(node.ops[0], ast.In | ast.NotIn) and isinstance(right, ast.Attribute)
        return (is_sentence(right) and (looks_inside or is_text(left))) or (is_sentence(left) and is_text(right))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        is_searched = node.func.attr in PATTERNS and any(map(is_sentence, node.args))
        return is_searched or (node.func.attr in READERS and is_sentence(node.func.value))
    return False


def lines_that_read(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if reads_a_sentence(node)]


def test_no_code_branches_on_a_sentence():
    files = set(PACKAGE.rglob("*.py")) - {PACKAGE / "store/upgrade.py"}
    found = [f"{file}:{line}" for file in files for line in lines_that_read(file.read_text(encoding="utf-8"))]
    assert found == []


@pytest.mark.parametrize(
    "code",
    [
        "answer.summary.startswith(IDENTICAL)",
        "'NaNs' in note",
        "'unconfirmed' in answer.summary",
        "case.case in case.answer",
        "'reproducer.py' in explanation.answers[name]",
        "parts[name]['answer'].replace('a', 'b')",
        "re.search('slower', found.summary)",
        "each.note == 'Noisy.'",
    ],
)
def test_the_check_sees_each_way_of_reading_one(code):
    assert lines_that_read(code) == [1]

"""Edits keep a file's layout, and their patch gives the same bytes with both tools."""

import ast
import functools
import json
import os
import subprocess

import libcst as cst
import pytest

from torchmatrix.errors import TorchmatrixError
from torchmatrix.jobs.fix.copy import edited_files
from torchmatrix.jobs.fix.source import calls, patching
from torchmatrix.jobs.fix.source.edits import Edit, Insert, Rewrite, rendered
from torchmatrix.jobs.fix.source.reading import Source, code_of

BEFORE = "import torch as t\nif 'é':\n\tt.f(\n\t\t1,  # one\n\t\tv=2,\n\t)\nt.g(v=3)"
AFTER = "import torch as t\n\n# Why.\nt.h()\nif 'é':\n\tt.f(\n\t\t1,  # one\n\t)\nt.g()"
FORMS = {
    "plain": str.encode,
    "last newline": lambda text: f"{text}\n".encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and crlf": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
}


def edited(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    source = Source(path, f"{path.parent.name}/{path.name}")
    rewrites = [Rewrite(each, functools.partial(calls.without_keyword, name="v")) for each in source.all(cst.Call)]
    return [Edit(source, 1, "", rewrites, [Insert(source.last_import(), "t.h()", comment="Why.")])]


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "-i"]], ids=lambda tool: tool[0])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_patch_applies_below_the_top_of_a_repository(tmp_path, form, tool):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (here := tmp_path / "below").mkdir()
    edits = edited(path := here / "my code/träin it.py", form(BEFORE))
    (here / "upgrade.patch").write_bytes(patching.patch_of(edited_files(edits)))
    subprocess.run([*tool, "upgrade.patch"], cwd=here, check=True, capture_output=True)
    assert path.read_bytes() == form(AFTER)


def test_the_measured_layout_has_the_same_statements_on_the_old_lines(tmp_path):
    edits = edited(tmp_path / "a/train.py", BEFORE.encode())
    measured = ast.parse(rendered(edits[0].source, edits, keeps_lines=True))
    assert ast.dump(measured) == ast.dump(ast.parse(AFTER))
    assert [each.lineno for each in measured.body] == [1, 1, 2, 7]


@pytest.mark.parametrize("spelled", [lambda text: text.splitlines(True), str], ids=["lines", "text"])
@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {}], ids=["jupyter", "compact"])
def test_a_notebook_keeps_its_json(tmp_path, spelled, layout):
    def notebook(text):
        first, _, rest = text.partition("\nif")
        kinds = [("markdown", "t.g(v=3)"), ("code", ""), ("code", f"!ls\n{first}"), ("code", f"if{rest}")]
        cells = [{"cell_type": kind, "source": spelled(code), "metadata": {"source": 1.50}} for kind, code in kinds]
        return json.dumps({"cells": cells, "nbformat": 4}, **layout).replace("\n", "\r\n").encode("utf-8-sig")

    edits = edited(tmp_path / "a/work.ipynb", notebook(BEFORE))
    assert rendered(edits[0].source, edits) == notebook(AFTER)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a, v=1)", "f(a)"),
        ("f(v=1, b=2)", "f(b=2)"),
        ("f(a,\n  v=1)", "f(a)"),
        ("f(a,  # why\n  v=1)", "f(a  # why\n  )"),
        ("f(a, v=1,\n  b=2)", "f(a,\n  b=2)"),
        ("f(\n  a,\n  v=1,  # loud\n  b=2,\n)", "f(\n  a,\n  # loud\n  b=2,\n)"),
        ("f(\n  a,\n  v=1\n)", "f(\n  a\n)"),
    ],
)
def test_an_argument_leaves_its_neighbours_as_they_were(before, after):
    assert code_of(calls.without_keyword(cst.parse_expression(before), "v")) == after


def test_applying_is_all_or_nothing(tmp_path, monkeypatch):
    paths = [tmp_path / "a" / name for name in ("one.py", "two.py")]
    files = edited_files([edit for path in paths for edit in edited(path, BEFORE.encode())])
    paths[1].write_text(f"{BEFORE}\n# mine")
    with pytest.raises(TorchmatrixError, match=r"two\.py was edited in the meantime"):
        patching.apply(files)
    paths[1].write_text(BEFORE)
    with monkeypatch.context() as patch, pytest.raises(TorchmatrixError, match=r"cannot write a/two\.py"):
        patch.setattr(os, "replace", lambda old, new: os.rename(old, new if new == paths[0] else tmp_path / "no/such"))
        patching.apply(files)
    assert {each.name: each.read_text() for each in paths[0].parent.iterdir()} == {"one.py": BEFORE, "two.py": BEFORE}
    paths[0].chmod(0o755)
    patching.apply(files)
    assert [each.read_text() for each in paths] == [AFTER, AFTER] and os.access(paths[0], os.X_OK)

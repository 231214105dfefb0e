"""The registry of patches, on a module that is made here."""

import importlib
import sys

import pytest

from torchmatrix.worker import patches


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "library.py").write_text("class Layer:\n    def run(self): return 1\n    def other(self): return 5\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: importlib.import_module("library")
    sys.modules.pop("library", None)


def doubling(real):
    return lambda *arguments: 2 * real(*arguments)


def test_a_patch_waits_for_its_module_and_others_stack_on_it(load):
    patches.replace("library:Layer.run", doubling, needed_by=["result"])
    assert "library" not in sys.modules
    assert load().Layer().run() == 2
    patches.replace("library:Layer.run", doubling, needed_by=["time"])
    assert load().Layer().run() == 4
    assert patches.gaps() == {}


def test_what_is_missing_is_a_gap_of_the_questions_that_need_it(load):
    patches.replace("library:Gone.run", doubling, needed_by=["result", "time"])
    patches.replace("library:newer", doubling, needed_by=["memory"], optional=True)
    assert patches.find("library:_counts", needed_by=["compile"]) is None
    assert patches.gaps() == {}
    load()
    assert patches.find("library:_counts", needed_by=["compile"]) is None
    assert patches.replace_on(int, "bit_length", doubling, needed_by=["time"]) is None
    assert patches.gaps() == {
        "result": {"library.Gone.run": "missing"},
        "time": {"library.Gone.run": "missing", "int.bit_length": "missing"},
        "compile": {"library._counts": "missing"},
    }


def test_a_program_may_wrap_a_patch_but_not_drop_it(load):
    layer = load().Layer
    patches.replace("library:Layer.run", doubling, needed_by=["result"])
    layer.run = doubling(layer.run)
    layer.run = (lambda inner: lambda self: inner(self))(layer.run)
    assert patches.gaps() == {}
    layer.run = layer.other
    assert patches.gaps() == {"result": {"library.Layer.run": "bypassed"}}


def test_only_the_outermost_patch_is_undone(load):
    layer = load().Layer
    inner, outer = (patches.replace_on(layer, "run", doubling, needed_by=["time"]) for _ in range(2))
    assert not inner.undo()
    assert outer.undo() and inner.undo()
    assert (layer().run(), patches.gaps()) == (1, {})

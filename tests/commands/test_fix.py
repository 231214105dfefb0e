"""`fix` between two invented releases, of which no table knows anything."""

import json
import os
import subprocess
import textwrap

import pytest

from fakes.projects import with_pytest

OLD = """
import math
def scale(values, factor=1, loud=False, offset=0): return [each * factor + offset for each in values]
def clip(values, most=9): return [min(each, most) for each in values]
def total(values): return sum(values)
def halve(value, exact=True): return value / 2 if exact else value // 2
def spread(values): return max(values) - min(values)
def shift(values, by=0): return [each + by for each in values]
def vanishes(): return 1
def load(file): return 7
class serialization: pass
endless = math.inf
"""
NEW = """
import warnings
def scale(values, factor=1, offset=0): return [each * factor + offset for each in values]
def clip(values, limit=9): return [min(each, limit) for each in values]
def shift(values): return values
def halve(value, exact=True):
    warnings.warn("`torch.halve(args...)` is deprecated. Use `torch.divide(2, args...)`.", FutureWarning, 2)
    return value / 2 if exact else value // 2
def divide(by, value, scale=1, exact=True): return scale * (value / by if exact else value // by)
def spread(values):
    warnings.warn("torch.spread is deprecated in favor of torch.greatest.", FutureWarning, 2)
    return max(values) - min(values)
def greatest(values): return max(values)
import argparse, types
allowed = []
serialization = types.SimpleNamespace(add_safe_globals=allowed.extend)
def load(file, weights_only=True):
    if weights_only and argparse.Namespace not in allowed:
        raise RuntimeError("With `weights_only`, GLOBAL argparse.Namespace was not an allowed global.")
    return 7
"""


@pytest.fixture(scope="module")
def releases(tmp_path_factory, stub):
    found = []
    for name, added in (("old", OLD), ("new", NEW)):
        subprocess.run(["cp", "-a", stub, folder := tmp_path_factory.mktemp("releases") / name], check=True)
        torch = next(folder.glob("lib/*/site-packages/torch"))
        with (torch / "__init__.py").open("a") as file:
            file.write(added)
        found.append(folder)
    (torch / "sums.py").write_text("def total(values): return sum(values)\n")
    return found


def fixed(command, releases, *arguments, status=0):
    both = ",".join(map(str, releases))
    command.output = command("fix", *arguments, "--torch", both, "--only", "result", "--out", "run", status=status)
    return command.read("run/fix.json")


def printed(command, release, name):
    done = subprocess.run([release / "bin/python", name], cwd=command.folder, capture_output=True, text=True)
    return done.stdout, done.stderr


def test_one_blocker_after_another_is_mended_in_two_files(command, releases):
    command.write("parts/__init__.py", "")
    command.write("parts/sums.py", "import torch as t\n\ndef of(values):\n    return t.total(values)\n")
    source = """
        import torch
        from torch import endless, scale
        from parts import sums
        values = scale(
            [1, 2, 30],  # three
            2,
            True,
            5,
        )
        print(sums.of(torch.clip(values, most=10)), torch.halve(3, False), endless > 1)
        """
    before = printed(command, releases[0], command.write("train.py", source))
    found = fixed(command, releases, "train.py")
    assert found["verified"] and not found["remaining"] and not found["warnings"]
    assert {(each["file"], each["line"]) for each in found["edits"]} == {
        ("parts/sums.py", 4),
        *(("train.py", line) for line in (2, 4, 10)),
    }
    assert found["runs_on_base"] is False and "also runs on" in command.output
    assert "<ins>+from math import inf as endless\n</ins>" in (command.folder / "run/report.html").read_text()
    assert (command.folder / "train.py").read_text() == textwrap.dedent(source).lstrip("\n")
    subprocess.run(["git", "apply", "run/upgrade.patch"], cwd=command.folder, check=True)
    assert printed(command, releases[1], "train.py") == before == ("26 1 True\n", "")


def test_an_edit_that_runs_and_computes_something_else_is_not_verified(command, releases):
    command.write("train.py", "import torch\nprint(torch.spread([1, 5]))\nprint(sum(torch.shift([1], by=2)))\n")
    found = fixed(command, releases, "train.py", status=1)
    assert not found["verified"] and [each["question"] for each in found["remaining"]] == ["result"]
    assert [each["line"] for each in found["edits"]] == [3] and [each["line"] for each in found["warnings"]] == [2]


@pytest.mark.slow
def test_what_nothing_mends_is_listed_with_its_own_line(command, releases):
    command.write("train.py", "import torch\ntorch.scale(\n    [1],\n    loud=True,\n)\nprint(torch.vanishes())\n")
    found = fixed(command, releases, "train.py", "--apply", status=1)
    assert [(each["question"], each["file"], each["line"]) for each in found["remaining"]] == [
        ("failure", "train.py", 6)
    ]
    assert found["applied"] and "loud" not in (command.folder / "train.py").read_text()


def test_a_class_is_allowed_only_after_the_programs_own_import_of_it(command, releases):
    command.write("p.py", "import torch\nsteps = 3\nimport argparse\nprint(torch.load('best.pt'), steps)\n")
    assert fixed(command, releases, "p.py", "--apply")["verified"]
    assert "add_safe_globals([argparse.Namespace])" in (command.folder / "p.py").read_text()
    assert [printed(command, each, "p.py") for each in releases] == [("7 3\n", "")] * 2


def test_a_program_that_needs_nothing_gets_an_empty_patch(command, releases):
    found = fixed(command, releases, command.write("train.py", "import torch\nprint(torch.scale([1], 2))\n"), "--apply")
    assert found["verified"] and not found["edits"] and (command.folder / "run/upgrade.patch").read_bytes() == b""


@pytest.mark.slow
def test_a_notebook_keeps_all_but_its_edited_line(command, releases):
    cells = [["%matplotlib inline\n", "import torch"], ["%%time\n", "print(torch.clip([1, 20], most=3), 'é')"]]
    notebook = {"cells": [{"cell_type": "code", "source": each, "outputs": []} for each in cells], "nbformat": 4}
    (path := command.folder / "my work.ipynb").write_text(text := json.dumps(notebook, indent=1))
    assert fixed(command, releases, path.name, "--apply")["verified"]
    assert path.read_text() == text.replace("most=3", "limit=3")


@pytest.mark.slow
def test_a_failure_inside_a_library_names_it(command, releases, tmp_path_factory):
    (library := tmp_path_factory.mktemp("shared") / "site-packages").mkdir()
    (library / "helpful.py").write_text("import torch\ndef run(): return torch.total([1])\n")
    command.variables["PYTHONPATH"] = os.pathsep.join([str(library), os.environ.get("PYTHONPATH", "")])
    found = fixed(command, releases, command.write("train.py", "import helpful\nprint(helpful.run())\n"), status=1)
    assert not found["edits"] and [each["name"] for each in found["libraries"]] == ["helpful"]


@pytest.mark.parametrize(("arguments", "said"), [(["matmul.square"], "files of yours"), ([], "needs a TARGET")])
def test_there_must_be_something_to_edit(command, releases, arguments, said):
    assert said in command("fix", *arguments, "--torch", ",".join(map(str, releases)), status=2)


CATCHES = """
    import torch
    try:
        values = torch.clip([1, 20], most=3)
    except TypeError:
        values = [0]
    print(sum(values))
    """


def test_explain_names_an_error_that_one_column_catches(command, releases):
    both = ",".join(map(str, releases))
    command("explain", command.write("train.py", CATCHES), "--torch", both, "--only", "result", "--out", "run")
    assert "Only in new, the program catches an error from train.py:3" in command.read("run/explain.json")["answer"]


@pytest.mark.slow
def test_a_caught_error_that_changes_the_result_is_mended(command, releases):
    found = fixed(command, releases, command.write("train.py", CATCHES))
    assert found["verified"] and "limit=3" in found["diff"]


@pytest.mark.slow
def test_a_module_and_a_case_file_are_mended_too(command, releases):
    command.write("work/__init__.py", "")
    command.write("work/__main__.py", "import torch\nprint(torch.clip([1, 20], most=3))\n")
    case = "import torch, torchmatrix\n@torchmatrix.case\ndef clipped():\n    return lambda: torch.clip([7], most=3)\n"
    found = fixed(command, releases, command.write("my_cases.py", case), "-m", "work")
    assert found["verified"] and [each["file"] for each in found["edits"]] == ["my_cases.py", "work/__main__.py"]


@pytest.mark.slow
def test_explain_points_to_fix_for_an_argument_that_is_gone(command, releases):
    script = command.write("train.py", "import torch\nprint(torch.clip([1], most=3))\n")
    said = command("explain", script, "--torch", ",".join(map(str, releases)), "--only", "failure", status=3)
    assert "torchmatrix fix train.py" in said and "Stay on" not in said


@pytest.mark.slow
def test_bisect_names_the_release_of_an_error_behind_another(command, releases, tmp_path):
    """The middle release lacks `loud`. The last also lacks `most` and `total`."""
    subprocess.run(["cp", "-a", releases[0], middle := tmp_path / "middle"], check=True)
    with next(middle.glob("lib/*/site-packages/torch/__init__.py")).open("a") as file:
        file.write("def scale(values, factor=1, offset=0): return values\n")
    source = "import torch\ntorch.clip([1], most=3)\ntorch.scale([1], loud=True)\ntorch.total([1])\n"
    ends = ["--good", releases[0], "--bad", releases[1], "--among", middle, "--for", "failure", "--no-explain"]
    command("bisect", command.write("train.py", source), *ends, "--out", "run")
    (found,) = command.read("run/bisect.json")["cases"]
    assert [(each["good"], each["bad"]) for each in found["steps"]] == [("old", "middle"), ("middle", "new")]
    assert "it fails since new at train.py:4" in found["answer"] and "hides" not in found["answer"]


@pytest.mark.slow
def test_what_ordinary_tests_fail_on_is_mended(command, releases):
    with_pytest(command)
    command.variables["PYTHONPATH"] = str(command.folder / "tools")  # each release has its own torch
    command.write("parts.py", "import torch\n\ndef doubled(values):\n    return torch.scale(values, 2, loud=True)\n")
    command.write("tests/test_parts.py", "import parts\n\ndef test_doubled():\n    assert parts.doubled([1]) == [2]\n")
    found = fixed(command, releases, "tests/test_parts.py")
    assert found["verified"]
    assert [(each["file"], each["line"]) for each in found["edits"]] == [("parts.py", 4)]


@pytest.mark.slow
def test_a_line_that_was_not_run_gets_only_an_exact_edit(command, releases):
    source = "import torch\nprint(len('abc'))\ndef never():\n    print(torch.endless)\n    return torch.total([1])\n"
    found = fixed(command, releases, command.write("train.py", source), status=1)
    assert "+import math" in found["diff"] and "+    print(math.inf)" in found["diff"]
    assert [(each["question"], each["line"]) for each in found["remaining"]] == [("failure", 5)]

import random
import re
import subprocess
import sys

import pytest

from torchmatrix.analysis import places, profiles
from torchmatrix.analysis.paired import paired_tables
from torchmatrix.analysis.profiles import Gap
from torchmatrix.config.settings import Settings
from torchmatrix.jobs.explain.experiments import applicable
from torchmatrix.jobs.explain.whole_case import whole_case
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.questions.remedies import joined, search, setting
from torchmatrix.targets.selection import Targets

PLAIN = Column(id="2.4.0", spec="2.4.0")


def turns(table, *each):
    def row(seconds):
        return {"seconds": seconds, "calls": 1, "shapes": "Layer", "inside": "", "caller": ""}

    return [{"areas": {}, "lines": {}, table: {name: row(value) for name, value in one.items()}} for one in each]


def test_operators_are_ranked_by_their_change_in_the_typical_turn():
    base = turns("operators", *[{"aten::mm": 5, "aten::old": 1}] * 11, {"aten::mm": 50, "aten::old": 1})
    tables = paired_tables(base, turns("operators", *[{"aten::mm": 5, "aten::sort": 3}] * 12))
    rows = profiles.operators(tables["operators"], Gap(6, 4))
    assert [(row.name, row.delta_s, row.base_calls, row.column_calls, row.is_supported) for row in rows] == [
        ("aten::sort", 3, 0, 1, True),
        ("aten::old", -1, 1, 0, True),
        ("aten::mm", 0, 1, 1, False),
    ]
    assert profiles.shares(tables, 4) == (0.5, None, None)


def test_no_row_is_longer_than_the_call_nor_its_change_larger_than_the_gap():
    tables = paired_tables(*(turns("operators", *[{"aten::mm": each}] * 6) for each in (100, 169)))
    (row,) = profiles.operators(tables["operators"], Gap(90, 36))
    assert (row.base_s, row.column_s) == (90, pytest.approx(126))


@pytest.mark.parametrize(
    ("device", "threads", "names", "expected"),
    [
        ("cpu", 1, "list.append", []),
        ("cpu", 4, "numpy.array", ["with one thread", "with the base's numpy"]),
        ("cpu", 1, "aten::mkldnn_convolution", ["without oneDNN", "with glibc keeping freed memory"]),
        ("cuda", 4, "aten::cudnn_convolution", ["without cuDNN", "with cuDNN's autotuner"]),
    ],
)
def test_only_experiments_that_apply_are_run(device, threads, names, expected):
    old, new = (ColumnInfo(id=version, threads=threads, packages={"numpy": version}) for version in "12")
    assert [each.name for each in applicable((old, new), names, True, device)] == expected


def test_a_python_function_is_kept_though_an_operator_has_its_name():
    names = (
        "<built-in method builtins.sum>",
        "<built-in method torch.sum>",
        "<method 'sum' of 'torch._C.TensorBase' objects>",
    )
    tables = paired_tables(*(turns("python", *[dict.fromkeys(names, seconds)] * 8) for seconds in (1, 2)))
    assert [row.name for row in profiles.operators(tables["python"], Gap(3, 3), ["aten::sum"])] == [names[0]]


def test_an_experiment_needs_releases_that_know_its_setting():
    def names(*versions):
        infos = [ColumnInfo(id=version, torch=version) for version in versions]
        return [each.name for each in applicable(infos, "aten::mm", True, "cuda")]

    assert names("2.3.1", "2.4.0") == ["with TF32"]
    assert names("2.4.0", "2.5.0a0+git1") == ["with TF32", "with cuBLASLt"]


def test_every_built_in_case_has_a_reproducer_without_torchmatrix():
    for case in Targets(Settings(all=True)).cases(lambda _: ""):
        code = whole_case(case, mode_of(case), "cuda", PLAIN, PLAIN)
        compile(code, case.id, "exec")
        assert "torchmatrix" not in code and "@case" not in code
        assert f"{case.function}(bench" in code.rpartition("manual_seed")[2]
        assert set(re.findall(r"bench\.(\w+)\(", code)) - {"reset", "synchronize"} <= set(
            re.findall(r"def (\w+)", code)
        )
        assert ("def randint" in code) == (".randint" in code)


def test_the_gap_is_shared_out_while_the_machine_changes_its_speed():
    speeds = [1, 1.3, 1, 0.8, 1.2, 1, 2, 1]
    base, column = (turns("modules", *({"big": 8 * s, "small": small * s} for s in speeds)) for small in (1, 3))
    found = places.attribute(paired_tables(base, column), Gap(9, 2))
    assert [(each.name, each.delta_s, each.is_blamed) for each in found.modules] == [
        ("small", pytest.approx(2), True),
        ("big", 0, False),
    ]
    assert [(each.name, each.delta_s) for each in found.types] == [("Layer", pytest.approx(2))]


def test_noise_gets_no_share():
    draw = random.Random(0)
    for table in ("modules", "operators"):
        sides = (
            turns(table, *({f"aten::{name}": draw.uniform(4, 24) for name in "ab"} for _ in range(24))) for _ in "xy"
        )
        tables = paired_tables(*sides)
        assert not any(each.is_blamed or each.is_supported for each in places.attribute(tables, Gap(9, 2)).modules)
        assert profiles.shares(tables, 2) == (None, None, None)


@pytest.mark.parametrize(("spread", "in_python"), [(0.01, pytest.approx(0.3)), (2, None)])
def test_python_gets_a_share_only_beyond_the_spread_of_both_profiles(spread, in_python):
    def table(name, change):
        column = ({"aten::mm": 10 + change + spread * sign} for sign in (-1, 1) * 12)
        return paired_tables(turns(name, *[{"aten::mm": 10}] * 24), turns(name, *column))

    assert profiles.shares(table("operators", 3) | table("python", 6), 10).python_share == in_python


def test_a_renamed_function_is_one_row():
    tables = paired_tables(turns("python", {"a.py:_run": 1}), turns("python", {"b/c.py:Engine.run": 3}))
    (row,) = profiles.operators(tables["python"], Gap(1, 2))
    assert (row.name, row.delta_s, row.base_calls, row.column_calls) == ("b/c.py:Engine.run", 2, 1, 1)


@pytest.mark.parametrize("first", ["", '"""Text."""\nfrom __future__ import annotations\n'])
def test_a_whole_script_sets_the_variable_of_its_slow_side(tmp_path, first):
    (tmp_path / "s.py").write_text(f"{first}import os\nprint(os.environ['SIDE'])")
    (case,) = Targets(Settings(targets=(str(tmp_path / "s.py"),))).known_cases
    sides = (Column(id=each, spec="", env={"SIDE": each}) for each in "ab")
    code = whole_case(case, mode_of(case), "cpu", *sides)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b\n"


def test_halving_finds_the_one_default_that_helps_among_some_that_cannot_run():
    suspects = [setting(str(number), True) for number in range(16)]
    tried = []

    def attempt(remedy):
        tried.append(remedy)
        return remedy.tried(None if "2" in remedy.flags else "11" in remedy.flags, "")

    assert [(each.how, each.workaround) for each in search([joined(suspects)], attempt)] == [("torch.11 = True", True)]
    assert len(tried) < len(suspects)
    (found,) = search([joined(suspects)], lambda remedy: remedy.tried(False, ""))
    assert (found.name, found.effect) == ("with 0 = True and 15 more", "stays")


def test_the_search_stops_at_the_first_remedy_that_helps_in_two_processes():
    outcomes = iter([False, True, False, None, True, True])
    suspects = [setting(name, True) for name in "abcde"]
    found = search(suspects, lambda remedy: remedy.tried(next(outcomes), ""), twice=True)
    assert [each.effect for each in found] == ["stays", "stays", "failed", "closes"]


def test_a_whole_case_says_when_it_does_not_stand_alone(tmp_path):
    (tmp_path / "s.py").write_text("import os, torch\nimport private\nprivate.run()")
    (case,) = Targets(Settings(targets=(str(tmp_path / "s.py"),))).known_cases
    assert whole_case(case, mode_of(case), "cpu", PLAIN, PLAIN).startswith(
        "# It does not stand alone: it imports private."
    )


@pytest.mark.parametrize(("old", "tried"), [("9.1.0.70", True), ("8.9.2.26", False)])
def test_cudnn_is_swapped_only_within_one_major_version(old, tried):
    infos = [ColumnInfo(id=each, packages={"nvidia-cudnn-cu12": each}) for each in (old, "9.10.2.21")]
    remedies = [each for each in applicable(infos, "aten::cudnn_convolution", True, "cuda") if each.package]
    assert [each.only_newer for each in remedies] == [True] * tried

import re

import pytest

from torchmatrix.analysis import places, profiles
from torchmatrix.config.settings import Settings
from torchmatrix.jobs.explain.experiments import Evidence, applicable
from torchmatrix.jobs.explain.reproducer import reproducer
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.targets.selection import Targets


def table(**seconds):
    return {f"aten::{name}": {"seconds": value, "calls": 1} for name, value in seconds.items()}


def test_operators_are_ranked_by_their_change_in_the_median_pass():
    base = [table(mm=5, old=1), table(mm=5, old=1), table(mm=50, old=1)]
    rows = profiles.changes(base, [table(mm=5, sort=3)] * 3, {})
    assert [(row.name, row.delta_s, row.base_calls, row.column_calls) for row in rows] == [
        ("aten::sort", 3, 0, 1),
        ("aten::old", -1, 1, 0),
        ("aten::mm", 0, 1, 1),
    ]
    assert profiles.shares(4, rows, [], []) == (0.5, 0, 0.5)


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
    assert [trial.name for trial in applicable(Evidence(old, new, names, True), device)] == expected


def test_an_experiment_needs_releases_that_know_its_setting():
    def names(*versions):
        infos = (ColumnInfo(id=version, torch=version) for version in versions)
        return [trial.name for trial in applicable(Evidence(*infos, "aten::mm", True), "cuda")]

    assert names("2.3.1", "2.4.0") == ["with TF32"]
    assert names("2.4.0", "2.5.0a0+git1") == ["with TF32", "with cuBLASLt"]


def test_every_built_in_case_has_a_reproducer_without_torchmatrix():
    for case in Targets(Settings(all=True)).cases(lambda _: ""):
        code = reproducer(case, mode_of(case), "cuda", 1)
        compile(code, case.id, "exec")
        assert "torchmatrix" not in code and "@case" not in code
        assert f"{case.function}(bench" in code.rpartition("manual_seed")[2]
        assert set(re.findall(r"bench\.(\w+)\(", code)) - {"reset", "synchronize"} <= set(
            re.findall(r"def (\w+)", code)
        )
        assert ("def randint" in code) == (".randint" in code)


def passes(*scales, **seconds):
    def rows(scale):
        return {name: {"seconds": scale * value, "shapes": "Layer"} for name, value in seconds.items()}

    return [{"modules": rows(scale), "areas": {}, "lines": {}} for scale in scales]


def test_the_gap_is_shared_out_whatever_the_machines_mood():
    found = places.attribute(passes(1, 1.3, 1, big=8, small=1), passes(0.8, 1, 1.2, big=8, small=3), gap_s=2)
    assert [(each.name, each.delta_s, each.is_blamed) for each in found.modules] == [
        ("small", pytest.approx(2), True),
        ("big", pytest.approx(0), False),
    ]
    assert [(each.name, each.delta_s) for each in found.types] == [("Layer", pytest.approx(2))]


def test_a_gap_that_the_profiles_do_not_show_blames_nothing():
    found = places.attribute(passes(1, 1.1, 1, big=8, small=1), passes(1, 1, 1.1, big=8, small=1), gap_s=2)
    assert not any(each.is_blamed for each in (*found.modules, *found.types))


def test_a_renamed_function_is_one_row():
    old, new = ({name: {"seconds": value, "calls": 1}} for name, value in (("a.py:_run", 1), ("b/c.py:Engine.run", 3)))
    (row,) = profiles.with_renamed_joined(profiles.changes([old], [new], {}))
    assert (row.name, row.delta_s, row.base_calls, row.column_calls) == ("b/c.py:Engine.run", 2, 1, 1)


def test_a_whole_case_says_when_it_does_not_stand_alone(tmp_path):
    (tmp_path / "s.py").write_text("import os, torch\nimport private\nprivate.run()")
    (case,) = Targets(Settings(targets=(str(tmp_path / "s.py"),))).known_cases
    assert reproducer(case, mode_of(case), "cpu", None).startswith("# It does not stand alone: it imports private.")

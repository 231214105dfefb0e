import re

import pytest

from torchmatrix.analysis import profiles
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

"""On a real CUDA device, with this interpreter's torch. The logic is also tested on a simulated queue."""

import importlib.util
from pathlib import Path

import pytest

from benchmarks import layers
from fakes.command import parts
from torchmatrix.measure.gpus import visible_gpus

SCRIPTS = Path(__file__).parents[1] / "data/scripts"
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not visible_gpus(), reason="no GPU"),
    pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="no torch in this interpreter"),
]
PLANTED = """
    import os
    from torchmatrix import case

    @case(params={"n": [64, 4096]})
    def products(bench, n):
        a, count = bench.randn(n, n), int(os.environ["COUNT"])
        return lambda: [a @ a for _ in range(count)][-1]
"""


def test_no_change_and_a_planted_5_percent(real_command):
    target = real_command.write("some.py", PLANTED)
    real_command(
        "run", target, "--torch", "current", "--vary", "env.COUNT=20,20,21", "--budget", "100s", "--out", "run"
    )
    results = real_command.read("run/results.json")
    totals = [c for c in results["comparisons"] if c["part"] == "total" and c["against"] != "previous"]
    assert [c["verdict"] for c in totals if "4096" in c["case"]] == ["same", "slower"]
    assert totals[0]["verdict"] in ("same", "inconclusive")
    assert [cell["bound"] for cell in results["cells"][::3]] == ["launches", "device"]
    assert results["cells"][3]["memory"]["allocated_bytes"] >= 20 * 4096 * 4096 * 4


def test_explain_lists_kernels(real_command):
    target = real_command.write("some.py", PLANTED)
    real_command("explain", target, "-k", "4096", "--torch", "current", "--vary", "env.COUNT=2,4", "--out", "run")
    found = real_command.read("run/explain.json")
    assert (found["kernels"][0]["base_calls"], found["kernels"][0]["column_calls"]) == (2, 4)
    assert found["operator_share"] > 0.9
    assert parts(real_command.read("run/results.json"))["total"]["verdict"] == "slower"


@pytest.mark.parametrize(
    ("script", "kinds"),
    [
        ("blames_the_loss", {"wrong-lines"}),
        ("fills_the_queue", {"queue-fills"}),
        ("blames_the_copy", {"wrong-lines", "tiny-copies", "empty-cache"}),
        ("times_correctly", set()),
    ],
)
def test_audit(real_command, script, kinds):
    real_command("audit", SCRIPTS / f"{script}.py", "--out", "run")
    found = real_command.read("run/audit.json")
    assert {finding["kind"] for finding in found["findings"]} - ({"first-call"} if kinds else set()) == kinds
    assert any(region["misleading"] for region in found["regions"]) == bool(kinds)


@pytest.mark.parametrize("name", ["pinned", "graphs", "graphs, gradient", "sharded, beta"])
def test_results_of_real_training(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, figure), _ = layers.answered(name, layers.ON_A_GPU[name])
    assert figure.startswith("right")

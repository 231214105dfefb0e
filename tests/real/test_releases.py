"""Real releases. The first run installs 1.13.0 and 2.4.0 into the user's cache, about 9 GB."""

import subprocess
from pathlib import Path

import pytest

from fakes.command import all_reached, cells, decided, parts
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.store.folder import RunFolder

DATA = Path(__file__).parents[1] / "data"
pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
INPUTS = """
    import torch
    from torchmatrix import case

    @case
    def portable(bench):
        values = {"a": bench.randn(700, 500, dtype=torch.bfloat16), "b": [bench.rand(9), bench.randint(0, 9, (4, 5))]}
        values["c"] = list(bench.init(torch.nn.Linear(3, 4)).parameters())
        return lambda: values

    def from_torchs_stream():
        values = torch.empty(1000).exponential_()
        return lambda: values * 2

    @case
    def one_element(bench):
        values = torch.zeros(100_000)
        values[54_321] = float(torch.__version__[0])
        return lambda: values
"""


def test_1_13_against_2_4(real_command):
    """Only changes of algorithm: how vectorized kernels such as dropout's and mish's compare depends on the CPU."""
    real_command("run", DATA / "workloads", "--threshold", "10", *ON_THE_CPU, status=3)
    results = real_command.read("run/results.json")
    totals = {c["case"].partition(".")[0]: c for c in results["comparisons"] if c["part"] == "total"}
    assert {name: total["verdict"] for name, total in totals.items() if name != "dot_bf16"} == {
        "unique_few_ints": "slower",
        "tensor_from_list": "slower",
        "reflection_pad2d": "faster",
    }
    # 1.13 rounds this sum to 256, except on a CPU where oneDNN takes it over.
    old_dot = RunFolder(real_command.folder / "run").run_log().checks["dot_bf16.workload", "1.13.0"].leaves[0].scale
    changed = [name for name, total in totals.items() if total["output"] == "different"]
    assert changed == {256: ["dot_bf16"], 65536: []}[old_dot]
    (failed,) = (cell for cell in results["cells"] if cell["status"] != "ok")
    assert (failed["case"], failed["column"]) == ("sdpa_math_bf16_tiny.workload", "1.13.0")
    old, new = results["columns"]
    assert (old["torch"], new["torch"], old["packages"]["numpy"]) == ("1.13.0", "2.4.0", new["packages"]["numpy"])
    assert {"MKL", "oneDNN", "CUDA"} <= set(new["libraries"])
    assert str(Path.home()) + "/" not in (real_command.folder / "run/report.html").read_text()


def test_inputs_are_the_same_in_every_release(real_command):
    targets = (real_command.write("some.py", INPUTS), "some.py::from_torchs_stream")
    output = real_command("run", *targets, "--threshold", "100", *ON_THE_CPU)
    results = real_command.read("run/results.json")
    found = [parts(results, name)["total"]["output"] for name in ("portable", "from_torchs_stream", "one_element")]
    assert found in (["same", "unchecked", "different"], ["same", "same", "different"])
    assert "Installing" not in output


@pytest.mark.slow
def test_the_starter_runs_as_it_is(real_command):
    real_command("init")
    results = real_command.until(all_reached, "run", "--threshold", "100", *ON_THE_CPU, budget_s=10)
    assert {cell["status"] for cell in results["cells"]} == {"ok"}


@pytest.mark.slow
def test_posted_scripts(real_command):
    scripts = [DATA / "scripts" / name for name in ("torch_timer.py", "notebook.ipynb", "blames_the_loss.py")]
    timers = [("torch_timer", "lines 5-5"), ("notebook", "lines 5-5 in cell 3")]

    def enough(results):
        return all(decided(results, *timer) for timer in timers)

    results = real_command.until(enough, "run", *scripts, "--threshold", "30", *ON_THE_CPU, budget_s=60, status=3)
    assert [parts(results, script)[timer]["verdict"] for script, timer in timers] == ["slower", "slower"]
    assert cells(results)["blames_the_loss"]["message"] == "line 6 needs a CUDA GPU, and this run has none"


@pytest.mark.slow
def test_the_convolution_cliff_follows_the_cache(real_command):
    columns = ("--torch", "2.4.0", "--vary", "env.ONEDNN_PRIMITIVE_CACHE_CAPACITY=1024,16384")

    def enough(results):
        return len(results["cells"][0]["rounds_s"]) >= 6

    results = real_command.until(enough, "run", "convolution.many_sizes", *columns, *ON_THE_CPU, budget_s=35)
    assert [cell["cliff"] and cell["cliff"]["step"] for cell in results["cells"]] == [3, None], results["cells"]


@pytest.mark.slow
def test_bisect_explains_its_culprit_with_a_working_reproducer(real_command):
    ends = ("--good", "1.13.0", "--bad", "2.4.0", "--among", "1.13.0,2.4.0")
    real_command("bisect", "reductions.unique", *ends, *ON_THE_CPU)
    assert real_command.read("run/bisect.json")["outcome"] == "found"
    explanation = real_command.read("run/explain.json")
    assert "aten::sort" in [operator["name"] for operator in explanation["operators"][:2]]
    assert {o["inside"] for o in explanation["operators"] if o["name"] == "aten::sort"} == {"aten::_unique2"}
    assert all((real_command.folder / "run" / trace).stat().st_size for trace in explanation["traces"])
    assert explanation["reproducer"].strip() in (real_command.folder / "run/issue.md").read_text()

    environments, times_us = Environments(Sources(), print), []
    for column in environments.plan(["1.13.0,2.4.0"]):
        with environments.use(column, real_command.folder / "build.log") as built:
            command = [built.python, "-IB", real_command.folder / "run/reproducer.py"]
            times_us.append(float(subprocess.run(command, capture_output=True, check=True).stdout.split()[2]))
    assert times_us[1] > 2 * times_us[0]

"""Gaps in time, followed to their cause on real releases."""

from pathlib import Path

import pytest

from fakes.command import answers
from fakes.releases import plain

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
DATA = Path(__file__).parents[1] / "data"
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
SIDES = ("--torch", "1.13.0", "--vary", "env.X=a,b", "--only", "time")
COUNTS = """
    import torch
    from torch import nn

    class Counts(torch.autograd.Function):
        @staticmethod
        def forward(context, x, ids):
            context.ids = ids
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            torch.unique(context.ids)
            return gradient, None

    class Block(nn.Linear):
        def forward(self, x):
            return Counts.apply(super().forward(x), self.ids)

    model = nn.Sequential(*(Block(32, 32) for _ in range(12)))
    for number, block in enumerate(model):
        block.ids = torch.arange(200_000 if number == 7 else 4) * 7919 % 1000
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    while True:
        model(torch.ones(8, 32)).sum().backward()
        optimizer.step()
        torch.save(model.state_dict(), "last.pt")
"""
DELICATE = """
    import os, torch
    encoder = torch.nn.TransformerEncoderLayer(64, 4, batch_first=True).eval()
    weight = torch.nn.Parameter(torch.ones(8, 4))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    while True:
        q, k = weight.chunk(2)
        (q * k).sum().backward()
        optimizer.step()
        with torch.no_grad():
            encoder(torch.ones(4, 256 if os.environ["X"] == "b" else 16, 64))
"""


def test_a_slow_backward_is_bisected_on_its_call_and_traced_to_its_layer_and_line(real_command):
    real_command.write("last.pt", "mine")
    target = real_command.write("p.py", COUNTS)
    among = ("--good", "1.13.0", "--bad", "2.4.0", "--among", "1.13.0,2.1.2,2.4.0")
    real_command("bisect", target, *among, "--steps", "12", "--threshold", "20", "--no-experiments", *ON_THE_CPU)
    (searched,) = real_command.read("run/bisect.json")["cases"]
    assert [step["bad"] for step in searched["steps"]] == ["2.4.0"]
    assert "searched on its call of torch.unique" in searched["answer"]
    found = real_command.read("run/explain.json")
    assert (found["modules"][0]["name"], found["lines"][0]["text"]) == ("7", "torch.unique(context.ids)")
    assert (found["calls"][0]["operator"], found["calls"][0]["module"]) == ("torch.unique", "7")
    assert all(
        row["column_s"] <= 1.01 * found["column_s"] for name in ("modules", "lines", "operators") for row in found[name]
    )
    assert found["reduced"]["ratio"] > 2
    script = real_command.folder / "run/reproducer.py"
    old_us, new_us = (float(plain(spec, script).split()[2]) for spec in ("2.1.2", "2.4.0"))
    assert new_us > 1.5 * old_us and len(script.read_text().splitlines()) <= 30
    assert (real_command.folder / "last.pt").read_text() == "mine"


@pytest.mark.slow
def test_tracing_does_not_change_the_program(real_command):
    real_command(
        "explain", real_command.write("p.py", DELICATE), *SIDES, "--steps", "12", "--no-experiments", *ON_THE_CPU
    )
    found = real_command.read("run/explain.json")
    assert found["untried"] == [] and found["lines"][0]["line"] == 10
    assert not [each for each in found["calls"] if "multi_head_attention_forward" in each["operator"]]


@pytest.mark.slow
def test_an_experiment_finds_a_workaround(real_command):
    setup = "import os; x = torch.ones(1, 1, 64, 64); conv = torch.nn.Conv2d(1, 1, 1); slow = os.environ['X'] == 'b'"
    statement = "[conv(x) for _ in range(8 if slow and torch.backends.mkldnn.enabled else 1)]"
    real_command("explain", "-c", statement, "--setup", setup, *SIDES, *ON_THE_CPU)
    found = real_command.read("run/explain.json")
    assert [each["name"] for each in found["experiments"] if each["workaround"]] == ["without oneDNN"]


def test_a_model_is_swept_by_its_own_calls(real_command):
    source = """
        import torch
        model, ids = torch.nn.Linear(8, 8), torch.arange(100_000) % 1000
        while True:
            model(torch.ones(8))
            torch.unique(ids)
    """
    real_command("sweep", "--like", real_command.write("p.py", source), "--steps", "10", *ON_THE_CPU)
    assert [each["operator"] for each in real_command.read("run/sweep.json")["findings"][:1]] == ["torch.unique"]


def test_other_input_shapes_claim_no_hours(real_command):
    output = real_command("run", DATA / "faults/larger_batch.py", *SIDES, "--steps", "10", *ON_THE_CPU)
    assert "The inputs' shapes differ" in answers(real_command.read("run/results.json"))["time"]["summary"]
    assert "for each hour" not in output


@pytest.mark.slow
@pytest.mark.parametrize("program", ["large_batches", "many_layers"])
def test_a_large_program_has_its_module_named(real_command, program):
    real_command("explain", DATA / f"faults/{program}.py", *SIDES, "--no-experiments", *ON_THE_CPU)
    assert real_command.read("run/explain.json")["modules"][0]["is_blamed"]


@pytest.mark.slow
def test_dropout_is_named(real_command):
    arguments = ("--torch", "2.4.0,2.8.0", "--only", "time", "--no-experiments")
    real_command("explain", DATA / "upgrades/train_dropout.py", *arguments, *ON_THE_CPU)
    assert "dropout" in real_command.read("run/explain.json")["answer"]


@pytest.mark.slow
def test_a_gap_in_compiled_code_is_put_down_to_a_default(real_command):
    setup = """if True:
        import time, torch._dynamo
        def backend(graph, inputs):
            nap_s = 0.004 * torch._dynamo.config.verbose
            return lambda *given: (time.sleep(0.001 + nap_s), graph(*given))[1]
        double, x = torch.compile(lambda x: 2 * x, backend=backend), torch.ones(300, 300)
    """
    columns = ("--torch", "2.4.0", "--vary", "env.TORCHDYNAMO_VERBOSE=0,1", "--only", "compile,time")
    real_command("explain", "-c", "double(x)", "--setup", setup, *columns, *ON_THE_CPU)
    answer = real_command.read("run/explain.json")["answer"]
    assert "The gap is not there with compilation off" in answer and "torch._dynamo.config.verbose = False" in answer


@pytest.mark.slow
def test_a_slower_generated_kernel_has_its_module_and_line(real_command):
    source = """
        import os, torch
        class Waves(torch.nn.Module):
            def forward(self, x):
                return x.sin().exp().tan().cos() if os.environ["X"] == "b" else x.sin()
        model, x = torch.compile(torch.nn.Sequential(torch.nn.Identity(), Waves())), torch.ones(500, 500)
        while True:
            model(x)
    """
    columns = ("--torch", "2.8.0", *SIDES[2:], "--steps", "40", "--no-experiments")
    real_command("explain", real_command.write("p.py", source), *columns, *ON_THE_CPU)
    assert "cpp_fused_cos_exp_sin_tan (1, p.py:4)" in real_command.read("run/explain.json")["answer"]

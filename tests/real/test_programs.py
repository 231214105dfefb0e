"""Programs, and what is said of their slowdowns, on real releases."""

import json
import subprocess

import pytest

from fakes.command import parts
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
LAYERS = """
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
COMPILED = """
    import time, torch
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward

    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    serve = torch.compile(model, backend=counting, fullgraph=True)

    @torch.compile(backend=counting)
    def train(x):
        time.perf_counter()
        model(x).sum().backward()
        optimizer.step()

    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127)
    for _ in range(6):
        serve(torch.ones(2, 8))
        train(torch.ones(2, 8))
        scaler.scale(model(torch.ones(2, 8)).sum() * 8).backward()
        scaler.step(optimizer)
        scaler.update()
    print(len(graphs), "graphs")
"""
DDP = """
    import torch
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    optimizer, ids = torch.optim.SGD(model.parameters(), lr=1e-6), torch.arange(300_000) * 7919 % 1000
    while True:
        torch.unique(ids)
        model(torch.ones(2, 8)).sum().backward()
        optimizer.step()
"""


def plain(spec, script):
    """What a script prints under plain Python."""
    environments = Environments(Sources(), print)
    with environments.use(environments.plan([spec])[0], script.with_name("build.log")) as built:
        command = [built.python, "-I", "-X", f"pycache_prefix={built.bytecode}", script]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_a_slow_backward_is_traced_to_its_layer_line_and_call(real_command):
    real_command.write("last.pt", "mine")
    real_command("explain", real_command.write("p.py", LAYERS), "--steps", "20", "--no-experiments", *ON_THE_CPU)
    found = real_command.read("run/explain.json")
    assert (found["modules"][0]["name"], found["lines"][0]["text"]) == ("7", "torch.unique(context.ids)")
    assert (found["calls"][0]["operator"], found["calls"][0]["module"]) == ("torch.unique", "7")
    assert found["reduced"]["ratio"] > 2
    script = real_command.folder / "run/reproducer.py"
    old_us, new_us = (float(plain(spec, script).split()[2]) for spec in ("1.13.0", "2.4.0"))
    assert new_us > 1.5 * old_us and len(script.read_text().splitlines()) <= 30
    assert (real_command.folder / "last.pt").read_text() == "mine"


@pytest.mark.slow
def test_watching_adds_no_graph_and_counts_the_steps_that_a_scaler_skips(real_command):
    script = real_command.write("p.py", COMPILED)
    real_command("run", script, "--torch", "2.4.0", *ON_THE_CPU, status=3)
    records = map(json.loads, (real_command.folder / "run/samples.jsonl").read_text().splitlines())
    (printed,) = (record["printed"] for record in records if record["type"] == "checked")
    assert printed == plain("2.4.0", real_command.folder / script).splitlines()
    assert real_command.read("run/results.json")["cases"][0]["steps"]["seen"] == 12


@pytest.mark.slow
def test_two_ranks_on_gloo(real_command):
    real_command("run", real_command.write("p.py", DDP), "--nproc", "2", "--steps", "60", *ON_THE_CPU)
    assert parts(real_command.read("run/results.json"))["step"]["verdict"] == "slower"


def test_results_that_differ_late_or_inside_an_object(real_command):
    source = """
        import os, types, torch
        from torchmatrix import case
        WRONG = os.environ["SIDE"] == "b"

        @case(params={"kind": ["negated", "swapped", "infinity", "object", "opaque", "equal"]})
        def result(bench, kind):
            tensors = [bench.randn(16) for _ in range(40)]
            made = {
                "negated": [*tensors[:39], tensors[39] * (-1) ** WRONG],
                "swapped": ([*range(38), *((39, 38) if WRONG else (38, 39))], 0.5),
                "infinity": torch.tensor([1.0, (-1) ** WRONG * float("inf")]),
                "object": types.SimpleNamespace(logits=tensors[0] + WRONG),
                "opaque": (1, object()),
                "equal": tensors,
            }
            return lambda: made[kind]
    """
    arguments = real_command.arguments(real_command.write("some.py", source), "--threshold", "300", "--device", "cpu")
    results = real_command.until(lambda found: all(c["rounds"] for c in found["comparisons"]), *arguments, budget_s=12)
    outputs = [each["output"] for each in results["comparisons"] if each["part"] == "total"]
    assert outputs == [*["different"] * 4, "unchecked", "same"]

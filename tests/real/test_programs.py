"""Programs, and what is said of their slowdowns, on real releases."""

import json

import pytest

from fakes.command import parts
from fakes.releases import plain

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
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


@pytest.mark.counted
@pytest.mark.slow
def test_a_long_epoch_ends_the_first_run_early(real_command):
    source = """
        import time, torch
        model = torch.nn.Linear(2, 2)
        for number, x in enumerate(torch.utils.data.DataLoader(torch.ones(10**5, 2))):
            model(x)
            time.sleep(0.01)
            assert number < 1000  # which takes 10 s, and 20 s are allowed for a program that may end
    """
    real_command(
        "run", real_command.write("p.py", source), "--torch", "2.4.0,2.4.0", "--only", "failure", "--out", "run"
    )
    assert [cell["status"] for cell in real_command.read("run/results.json")["cells"]] == ["ok", "ok"]


@pytest.mark.counted
@pytest.mark.slow
def test_a_long_compilation_does_not_end_the_first_run_before_its_steps(real_command):
    source = """
        import time, torch
        def backend(graph, inputs):
            time.sleep(10 * torch.is_grad_enabled())
            return graph
        model = torch.compile(torch.nn.Linear(2, 2), backend=backend)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with torch.no_grad():
            for _ in range(10):
                model(torch.ones(2))
        while True:
            model(torch.ones(2)).sum().backward()
            optimizer.step()
    """
    columns = ("--torch", "2.4.0,2.4.0", "--only", "failure", "--steps", "10")
    real_command("run", real_command.write("p.py", source), *columns, "--out", "run")
    assert "optimizer" in real_command.read("run/results.json")["cases"][0]["steps"]["boundary"]


@pytest.mark.slow
def test_watching_adds_no_graph_and_counts_the_steps_that_a_scaler_skips(real_command):
    script = real_command.write("p.py", COMPILED)
    real_command("run", script, "--torch", "2.4.0,2.4.0", "--only", "result,compile,memory", *ON_THE_CPU)
    records = map(json.loads, (real_command.folder / "run/samples.jsonl").read_text().splitlines())
    checks = [record for record in records if record["type"] == "checked"]
    assert [line[0] for line in checks[0]["watched"]["result"]] == plain(
        "2.4.0", real_command.folder / script
    ).splitlines()
    assert checks[0]["steps"] == 12


@pytest.mark.slow
def test_two_ranks_on_gloo(real_command):
    real_command("run", real_command.write("p.py", DDP), "--nproc", "2", "--steps", "60", *ON_THE_CPU)
    assert parts(real_command.read("run/results.json"))["step"]["verdict"] == "slower"


@pytest.mark.counted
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

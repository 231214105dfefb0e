"""The counted questions, and their causes, on real releases."""

import re
from pathlib import Path

import pytest

from fakes.command import answers, cells
from fakes.releases import plain

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
DATA = Path(__file__).parents[1] / "data"
UPGRADES = DATA / "upgrades"
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
SIDES = ("--torch", "1.13.0", "--vary", "env.SIDE=a,b")
TWELVE = """
    import os, torch
    from torch import nn
    FAULT = os.environ["SIDE"] == "b"

    class Off(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: gradient * 1.001)

    class Block(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            if FAULT and self is model[7]:
                {fault}
            return x + torch.tanh(y)

    model = nn.Sequential(*(Block(32, 32) for _ in range(12)))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for _ in range(8):
        optimizer.zero_grad()
        model(torch.randn(16, 32)).square().mean().backward()
        optimizer.step()
"""
COMPILED = """
    import os, torch
    FAULT = os.environ["SIDE"] == "b"

    class Model(torch.nn.Linear):
        # A break at line 9, and a guard at line 10.
        def forward(self, x, mode):
            y = super().forward(x).relu()
            if FAULT:
                print(end="")
            if mode == "never":
                y = y + 1
            return y.sum()

    model = Model(4, 4)
    compiled = torch.compile(model, backend="eager")
    for step in range(12):
        compiled(torch.ones(2, 4), str(min(step, 3) * FAULT))
    print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
"""


def explained(command, target, *arguments, status=0):
    command.output = command("explain", target, *arguments, *ON_THE_CPU, status=status)
    return command.read("run/results.json"), command.read("run/explain.json")


def workaround(found):
    return next(each["how"] for each in found["experiments"] if each["workaround"])


def test_a_changed_default_is_found_at_its_update_and_put_back(real_command):
    results, found = explained(real_command, UPGRADES / "two_tasks.py", "--only", "result", "--steps", "9")
    first = results["divergences"][0]
    assert (first["kind"], first["step"], first["phase"], first["module"]) == ("value", 5, "update", "common_head")
    assert first["error"] > 1000 * first["noise"]
    assert (found["divergence"]["line"], workaround(found)) == (28, "set_to_none=False in Optimizer.zero_grad()")


@pytest.mark.parametrize(
    ("fault", "phase"),
    [("y = y * 1.001", "forward"), pytest.param("y = Off.apply(y)", "backward", marks=pytest.mark.slow)],
)
def test_a_tenth_of_a_percent_is_found_in_its_layer_and_phase(real_command, fault, phase):
    target = real_command.write("p.py", TWELVE.format(fault=fault))
    _, found = explained(real_command, target, *SIDES, "--only", "result", "--no-experiments")
    assert [found["divergence"][name] for name in ("kind", "step", "phase", "module")] == ["value", 1, phase, "7"]
    assert phase == "backward" or (found["divergence"]["line"], found["divergence"]["operator"]) == (
        13,
        "torch.Tensor.mul",
    )


def test_the_call_at_fault_gets_a_reference_and_a_reproducer(real_command):
    source = """
        import torch
        class Score(torch.nn.Module):
            def forward(self, x):
                return torch.nn.functional.softplus(x * 2, 1, 20 if torch.__version__ < "2" else 1)
        for _ in range(3):
            Score()(torch.ones(64, 64))
    """
    _, found = explained(real_command, real_command.write("p.py", source), "--only", "result", "--no-experiments")
    assert (found["divergence"]["operator"], found["divergence"]["line"]) == ("torch.nn.functional.softplus", 4)
    assert "1.13.0 is nearer to a float64 reference" in found["answer"]


def test_other_random_numbers_are_no_changed_result(real_command):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout())
        for _ in range(5):
            print(model(torch.empty(200, 8).exponential_()).sum().item())
    """
    real_command("run", real_command.write("p.py", source), "--only", "result", "--fail-on", "different", *ON_THE_CPU)
    results = real_command.read("run/results.json")
    assert [(each["kind"], each["operator"], each["line"]) for each in results["divergences"]] == [
        ("random", "exponential_", 4)
    ]


@pytest.mark.slow
def test_a_few_wrong_elements_of_a_large_result_are_found(real_command):
    setup = "import os; x = bench.randn(1000, 1000); pair = x[317, 555:557]\n"
    setup += "if os.environ['SIDE'] == 'b': pair.copy_(pair.flip(0))"
    real_command(
        "run", "-c", "x", "--setup", setup, *SIDES, "--only", "result", "--fail-on", "different", *ON_THE_CPU, status=1
    )


@pytest.mark.slow
def test_a_function_that_is_gone_is_said_to_be(real_command):
    results, found = explained(
        real_command,
        real_command.write("p.py", "import torch\nfrom torch._six import inf\nprint(inf)"),
        "--only",
        "failure",
        status=3,
    )
    assert cells(results)["p"]["line"] == 2 and "`inf` is gone from torch._six in 2.4.0" in found["answer"]


def test_a_failure_is_bisected_with_no_round_and_a_new_warning_has_its_line(real_command):
    target = real_command.write("p.py", "import torch\ntorch.nn.functional.scaled_dot_product_attention")
    real_command(
        "bisect",
        target,
        "--good",
        "1.13.0",
        "--bad",
        "2.4.0",
        "--among",
        "1.13.0,2.4.0",
        "--for",
        "failure",
        "--no-explain",
        *ON_THE_CPU,
    )
    assert real_command.read("run/bisect.json")["cases"][0]["answer"].startswith("Since 2.4.0, p runs")
    assert real_command.rounds() == []
    real_command("run", UPGRADES / "resume_training.py", "--only", "failure", *ON_THE_CPU[:-1], "warned")
    assert [(w["category"], w["line"]) for w in real_command.read("warned/results.json")["new_warnings"]] == [
        ("FutureWarning", 24)
    ]


@pytest.mark.parametrize(
    "release", ["2.4.0", *(pytest.param(each, marks=pytest.mark.slow) for each in ("2.1.2", "2.8.0", "2.16.0"))]
)
def test_a_graph_break_and_a_recompile_get_their_lines(real_command, release, monkeypatch):
    target, columns = real_command.write("p.py", COMPILED), ("--torch", release, *SIDES[2:])
    real_command("run", target, *columns, "--only", "compile", "--fail-on", "compile", *ON_THE_CPU, status=1)
    before, after = real_command.read("run/results.json")["compiles"]
    assert (before["graphs"], before["breaks"], before["recompiles"]) == (1, [], [])
    assert [each["line"] for each in after["breaks"]] == [9]
    assert [(each["line"], each["count"], "mode" in each["guard"]) for each in after["recompiles"]] == [(10, 3, True)]
    monkeypatch.setenv("SIDE", "b")
    assert after["graphs"] == int(plain(release, real_command.folder / target))


@pytest.mark.parametrize(
    "release", ["2.4.0", *(pytest.param(each, marks=pytest.mark.slow) for each in ("2.1.2", "2.8.0", "2.16.0"))]
)
def test_an_export_is_no_compilation(real_command, release):
    source = """
        import os, torch
        class Gate(torch.nn.Module):
            def forward(self, x):
                return torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,))
        torch.compile(lambda x: 2 * x, backend="eager")(torch.ones(2))
        if os.environ["SIDE"] == "b":
            torch._dynamo.export(torch.nn.ReLU())(torch.ones(2))
            for options in [{}] if torch.__version__ < "2.4" else [{"strict": True}, {"strict": False}]:
                torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),), **options)
                if options:
                    torch.export.export(Gate(), (torch.ones(2),), **options)
    """
    target, columns = real_command.write("p.py", source), ("--torch", release, *SIDES[2:])
    real_command("run", target, *columns, "--only", "compile", *ON_THE_CPU)
    found = real_command.read("run/results.json")["compiles"]
    assert [(each["graphs"], each["breaks"], each["recompiles"]) for each in found] == [(1, [], [])] * 2


def test_a_leak_is_traced_to_its_module_and_line(real_command):
    columns = ("--torch", "1.13.0", "--vary", "env.X=a,b")
    results, found = explained(
        real_command, UPGRADES / "keeps_history.py", *columns, "--only", "memory", "--steps", "90"
    )
    (growth,) = (each for each in results["memory"] if each["kind"] == "growth")
    assert (growth["base_bytes"], growth["column_bytes"]) == (0, pytest.approx(1 << 20, rel=0.1))
    assert (found["memory_modules"][0]["name"], found["memory_lines"][0]["line"]) == ("1", 14)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("y = y + torch.ones(20_000_000)[0].item()", "temporaries"),
        pytest.param("y = y + (y.sum() * torch.ones(20_000_000)).mean()", "saved for backward", marks=pytest.mark.slow),
    ],
)
def test_memory_that_one_layer_takes_ranks_it_first(real_command, fault, kind):
    target = real_command.write("p.py", TWELVE.format(fault=fault))
    _, found = explained(real_command, target, *SIDES, "--only", "memory", "--no-experiments")
    assert (found["memory_modules"][0]["name"], found["memory_lines"][0]["line"]) == ("7", 13)
    changes = {each["name"]: each["column_bytes"] - each["base_bytes"] for each in found["memory_kinds"]}
    assert changes[kind] == pytest.approx(80e6, rel=0.1)


@pytest.mark.slow
def test_a_loaders_workers_count_and_change_no_answer(real_command):
    source = """
        import torch
        from torch import nn
        class Rows(torch.utils.data.Dataset):
            __len__ = lambda self: 64
            def __getitem__(self, index):
                self.held = torch.ones(10_000_000) if not hasattr(self, "held") else self.held
                return torch.randn(8)
        model = nn.Linear(8, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for rows in torch.utils.data.DataLoader(Rows(), 4, shuffle=True, num_workers=2):
            model(rows).sum().backward()
            optimizer.step()
            __import__("time").sleep(0.02)
    """
    real_command("run", real_command.write("p.py", source), *SIDES, "--threshold", "200", *ON_THE_CPU)
    results = real_command.read("run/results.json")
    assert {each["status"] for each in answers(results).values()} == {"same"}
    assert cells(results)["p"]["memory"]["helpers_bytes"] > 80e6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "releases", "question", "words"),
    [
        ("resume_training", "2.4.0,2.6.0", "failure", r"weights_only=False in load\(\).*arbitrary code"),
        ("plateau_schedule", "2.6.0,2.8.0", "failure", "`verbose` of ReduceLROnPlateau.. is gone"),
        ("distance_bias", "1.13.0,2.1.2", "result", "restored with the attention fast path off"),
        ("deep_stack", "2.4.0,2.6.0", "compile", "inline_inbuilt_nn_modules = False"),
        ("speech_lstm", "1.13.0,2.4.0", "memory", "`recurrent`.*mkldnn.enabled = False"),
    ],
)
def test_real_upgrades_are_explained(real_command, program, releases, question, words):
    arguments = (UPGRADES / f"{program}.py", "--torch", releases, "--only", question)
    _, found = explained(real_command, *arguments, status=3 * (question == "failure"))
    assert re.search(words, found["answer"])


@pytest.mark.slow
def test_a_compilation_that_gives_up(real_command):
    real_command("explain", UPGRADES / "decode_cache.py", "--torch", "2.6.0,2.8.0", "--only", "compile", *ON_THE_CPU)
    assert "allow_unspec_int_on_nn_module = True" in real_command.read("run/explain.json")["answer"]
    before, after = real_command.read("run/results.json")["compiles"]
    assert (before["graphs"], after["graphs"], after["gave_up"]) == (2, 8, True)
    assert (after["recompiles"][0]["line"], "filled" in after["recompiles"][0]["guard"]) == (25, True)


@pytest.mark.slow
def test_precompiled_headers_are_the_columns_own(real_command):
    source = """
        import os, torch._inductor.codecache as cache
        assert cache._HEADER_DIR.startswith(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    """
    real_command("run", real_command.write("p.py", source), "--torch", "2.8.0,2.8.0", "--only", "failure", *ON_THE_CPU)
    assert [cell["status"] for cell in real_command.read("run/results.json")["cells"]] == ["ok", "ok"]


@pytest.mark.slow
def test_a_peak_that_only_a_cold_compiler_has_is_confirmed(real_command):
    source = """
        import os, pathlib, torch
        def backend(graph, inputs):
            cached = pathlib.Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "cached")
            if not cached.exists():
                cached.parent.mkdir(parents=True, exist_ok=True)
                cached.write_text(str(torch.ones(10_000_000 if os.environ["SIDE"] == "b" else 1).sum()))
            return graph
        torch.compile(lambda x: 2 * x, backend=backend)(torch.ones(2))
    """
    columns = ("--torch", "2.4.0", *SIDES[2:], "--only", "memory")
    real_command("run", real_command.write("p.py", source), *columns, *ON_THE_CPU)
    host = real_command.read("run/results.json")["memory"][0]
    assert host["verdict"] == "more" and host["column_bytes"] - host["base_bytes"] > 20e6


@pytest.mark.slow
def test_inductors_workers_are_no_part_of_the_peak(real_command):
    source = """
        import os, subprocess, sys, time
        holds = "held = b'x' * (100 << 20); print(flush=True); input()"
        name = "torch/_inductor/compile_worker/__main__.py" if os.environ["SIDE"] == "a" else "mine.py"
        helper = subprocess.Popen([sys.executable, "-c", holds, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        helper.stdout.readline()
        import torch
        for _ in range(3):
            time.sleep(0.3)
            torch.nn.Identity()(torch.ones(1))
        helper.communicate(b"\\n")
    """
    real_command("run", real_command.write("p.py", source), *SIDES, "--only", "memory", *ON_THE_CPU)
    host = real_command.read("run/results.json")["memory"][0]
    assert host["base_bytes"] < 50 << 20 < 100 << 20 < host["column_bytes"]

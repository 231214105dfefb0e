"""Programs that are compared step by step, on a simulated torch."""

import pytest

from fakes.command import cells, parts

HEAD = """
    import itertools, os, time, torch
    b = os.getenv("SIDE") == "b"
"""
TRAINS = """
    optimizer = torch.optim.SGD()
    for step in itertools.count():
        for micro in range(3):
            torch.spin(0.001 * (1 + b))
        optimizer.step()
"""
TWO_OPTIMIZERS = """
    critic, generator = torch.optim.SGD(), torch.optim.SGD()
    while True:
        for _ in range(3):
            torch.spin(0.001 * (1 + b))
            critic.step()
        generator.step()
"""
SERVES = """
    class Layer(torch.nn.Module):
        def forward(self):
            torch.spin(0.001)
    class Model(torch.nn.Module):
        def forward(self, layers=(Layer(), Layer(), Layer())):
            return [layer() for layer in layers]
    model = Model()
    while True:
        torch.spin(0.003 * b)
        model()
"""
TIMES = """
    while True:
        began = time.time()
        torch.spin(0.003 * (1 + b))
        print(time.time() - began)
"""
NAMED = """
    class Server:
        @staticmethod
        def answer():
            torch.spin(0.003 * (1 + b))
    while True:
        Server.answer()
"""
QUEUES = """
    optimizer = torch.optim.SGD()
    while True:
        torch.spin(0.002)
        torch.launch(0.003 * (1 + b))
        optimizer.step()
"""
WAITS_FOR_ITS_LOADER = """
    import multiprocessing
    def load(batches):
        while True:
            time.sleep(0.003 * (1 + b))
            batches.put(0)
    batches, optimizer = multiprocessing.Queue(64), torch.optim.SGD()
    multiprocessing.Process(target=load, args=(batches,), daemon=True).start()
    while True:
        batches.get()
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("source", "flags", "boundary"),
    [
        (TRAINS, (), "the optimizer's step (SGD)"),
        pytest.param(TWO_OPTIMIZERS, (), "the optimizer's step (SGD 2)", marks=pytest.mark.slow),
        pytest.param(SERVES, (), "the call of the module Model", marks=pytest.mark.slow),
        pytest.param(TIMES, (), "the timer at line 7 of p.py", marks=pytest.mark.slow),
        (NAMED, ("--step", "Server.answer"), "the call of Server.answer"),
        (QUEUES, ("--device", "cuda"), "the optimizer's step (SGD)"),
        pytest.param(WAITS_FOR_ITS_LOADER, (), "the optimizer's step (SGD)", marks=pytest.mark.slow),
    ],
    ids=["accumulation", "two optimizers", "module", "timer", "named", "queue", "loader"],
)
def test_an_endless_program_is_compared_by_its_steps(command, source, flags, boundary):
    results = command.run(command.write("p.py", HEAD + source), "--steps", "60", *flags)
    (case,) = results["cases"]
    assert (case["steps"]["boundary"], case["steps"]["seen"], case["steps"]["stopped"]) == (boundary, 60, True)
    found = parts(results)
    assert (found["step"]["verdict"], found["step"]["ratio"]) == ("slower", pytest.approx(2, rel=0.2))
    assert (case["paired"], found["total"]["aside"], "startup" in found) == (True, True, True)
    assert "The first 60 steps were seen" in command.output
    assert "more for each hour" in command.output
    assert command.survivors() == []


def test_a_program_is_stopped_by_itself_beyond_its_cliff(command):
    source = """
    optimizer = torch.optim.SGD()
    for step in itertools.count():
        torch.spin(0.02 * (4 if b and step >= 10 else 1))
        optimizer.step()
    """
    results = command.run(command.write("p.py", HEAD + source), "--timeout", "5", "--fail-on", "slower", status=1)
    assert results["cases"][0]["steps"]["stopped"]
    assert (cells(results, 0)["p"]["cliff"], cells(results)["p"]["cliff"]["step"]) == (None, 10)


def test_a_short_script_runs_whole_and_has_its_steps_too(command):
    source = HEAD + TRAINS.replace("itertools.count()", "range(12)")
    results = command.run(command.write("p.py", source))
    assert (results["cases"][0]["steps"]["seen"], results["cases"][0]["steps"]["stopped"]) == (12, False)
    assert [(parts(results)[name]["verdict"], parts(results)[name]["aside"]) for name in ("total", "step")] == [
        ("slower", False)
    ] * 2


def test_audit_stops_a_long_program(command):
    command("audit", command.write("p.py", HEAD + TIMES), "--torch", command.spec, "--steps", "20", "--out", "run")
    (region,) = command.read("run/audit.json")["regions"]
    assert len(region["synchronized_steps_s"]) == 19


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--step", "missing"), "defines that function"),
        (("--step", "a b"), "not the name of a function"),
        (("--steps", "1"), "from 2 to"),
    ],
)
def test_bad_steps_are_refused_at_once(command, flags, words):
    assert words in command(*command.arguments(command.write("p.py", HEAD + TRAINS), *flags), status=2)

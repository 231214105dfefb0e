"""No verdict where the columns did different work, or none; and watching changes nothing."""

import pytest

from fakes.command import cells, parts

HEAD = """
    import os, sys, time, torch
    b = os.getenv("SIDE") == "b"
"""
LEAVES_EARLY = {
    "exit": ("if b:\n        sys.exit(0)\n    torch.spin(0.02)", "left at line 4"),
    "break": ("for n in range(9):\n        torch.spin(0.002)\n        if b:\n            break", "left at line 6"),
    "return": (
        "def main():\n        if b:\n            return\n        torch.spin(0.02)\n    main()",
        "left at line 5",
    ),
}


def run(command, source, *flags, status=0):
    return command.run(command.write("s.py", f"{HEAD}    {source.strip()}\n"), *flags, status=status)


@pytest.mark.parametrize("way", LEAVES_EARLY)
def test_a_script_that_leaves_early_gets_no_verdict_and_no_green_gate(command, way):
    source, words = LEAVES_EARLY[way]
    total = parts(run(command, source, "--fail-on", "slower", status=3))["total"]
    assert (total["verdict"], total["ratio"]) == ("inconclusive", None)
    assert words in total["note"]


def test_passes_are_compared_like_with_like(command):
    source = """
    for step in range(3 if b else 30):
        began = time.perf_counter()
        torch.spin(0.02 if step == 0 else 0.001)
        taken = time.perf_counter() - began
    """
    found = parts(run(command, source, "--fail-on", "slower"))
    assert (found["lines 4-6"]["verdict"], found["total"]["ratio"]) == ("same", None)
    assert "made 3 passes through lines 4-6, and" in command.output


@pytest.mark.parametrize(
    "loop",
    [
        "while time.time() - began < 0.05:",
        pytest.param("while True:\n        if time.time() > began + 0.05: break", marks=pytest.mark.slow),
    ],
)
def test_a_loop_of_fixed_duration_is_compared_by_its_rate(command, loop):
    found = parts(run(command, f"began = time.time()\n    {loop}\n        torch.spin(0.001 * (1 + 2 * b))"))
    (rate,) = (each for name, each in found.items() if name.startswith("lines"))
    assert (rate["verdict"], rate["ratio"], found["total"]["ratio"]) == ("slower", pytest.approx(3, rel=0.2), None)


def test_one_timer_has_a_part_for_each_thing_that_it_times(command):
    source = """
    for name, cost in {"large": 0.04, "small": 0.001 * (1 + 3 * b)}.items():
        began = time.perf_counter()
        torch.spin(cost)
        print(name, time.perf_counter() - began)
    """
    found = parts(run(command, source))
    assert [found[f"lines 4-6{label}"]["verdict"] for label in ("", " [large]", " [small]")] == [
        "same",
        "same",
        "slower",
    ]


@pytest.mark.slow
def test_a_library_costs_the_same_whoever_imports_it_first(command):
    command.write("site-packages/heavy.py", "import time\ntime.sleep(0.1)")
    command.write("site-packages/sitecustomize.py", "import os\nif os.getenv('SIDE') == 'a': import heavy")
    command.variables["PYTHONPATH"] = str(command.folder / "site-packages")
    assert parts(run(command, "import heavy\n    torch.spin(0.03)"))["total"]["verdict"] == "same"


@pytest.mark.parametrize("kind", ["threading.Thread", "multiprocessing.Process"])
def test_a_helper_that_fails_fails_the_cell(command, kind):
    source = f"""
    import multiprocessing, threading
    helper = {kind}(target=lambda: 1 / (not b))
    helper.start()
    helper.join()
    """
    results = run(command, source, status=3)
    assert [cell["status"] for cell in results["cells"]] == ["ok", "failed"]
    assert "ZeroDivisionError" in (command.folder / "run" / results["cells"][1]["log"]).read_text()


def test_clock_readings_are_plain_values(command, oldest_stub):
    source = """
    import datetime
    readings = [time.time(), time.perf_counter() * 1000, time.monotonic_ns(), datetime.datetime.now()]
    assert [type(each) for each in readings] == [float, float, int, datetime.datetime]
    assert datetime is sys.modules["datetime"]
    import pickle
    assert pickle.loads(pickle.dumps(__torchmatrix__)).minus(3, 1) == 2
    torch.spin(0.01)
    """
    command.spec = str(oldest_stub)
    assert cells(run(command, source))["s"]["status"] == "ok"


@pytest.mark.parametrize(
    ("printed", "output"),
    [
        ("'sum:', 256 ** (1 + b)", "different"),
        ("'sum:', 1 + b * 1e-6", "close"),
        (
            "'sum: 4'); print('a', round((time.time() - began) * (1 + 99 * b), 1))"
            "; for byte in os.urandom(20): print(byte, hash('x')",
            "same",
        ),
        ("f'torch 2.{b:d}.0 took {1e3 * (time.time() - began):f} ms'", "unchecked"),
    ],
)
def test_printed_results_are_compared(command, printed, output):
    lines = f"print({printed})".replace("; ", "\n    ")
    assert parts(run(command, f"began = time.time()\n    torch.spin(0.01)\n    {lines}"))["total"]["output"] == output


@pytest.mark.slow
def test_work_that_never_runs_is_run_or_refused(command):
    source = """
    from torchmatrix import case

    @case
    def generator(bench):
        def work():
            yield torch.spin(0.0005 * (1 + 3 * b))
        return work

    @case
    def coroutine(bench):
        async def work():
            torch.spin(0.0005 * (1 + 3 * b))
        return work

    @case
    def lazy(bench):
        return lambda: map(torch.spin, [0.001])

    @case
    def used_up(bench):
        costs = iter([0.001])
        return lambda: [torch.spin(cost) for cost in costs]

    @case
    def shorter(bench):
        for _ in range(3 if b else 6):
            yield lambda: torch.spin(0.001)
    """
    results = run(command, source, status=3)
    assert [parts(results, name)["total"]["verdict"] for name in ("generator", "coroutine")] == ["slower"] * 2
    assert "would never run" in cells(results)["lazy"]["message"]
    assert "used up an iterator" in cells(results)["used_up"]["message"]
    assert "took 3 steps, and" in parts(results, "shorter")["total"]["note"]


@pytest.mark.slow
def test_an_edited_module_is_never_pooled_with_its_earlier_self(command):
    command.write("sibling.py", "COST = 0.01")
    arguments = command.arguments(command.write("s.py", "import sibling, torch\ntorch.spin(sibling.COST)"))
    command.stop("s.py", after_rounds=1)
    before = command.rounds()
    command.write("sibling.py", "COST = 0.02")
    assert "sibling.py was edited" in command(*arguments, "--resume", status=3)
    assert command.rounds() == before

"""Faults, injected for real."""

import os
import random
import signal
import time

import psutil
import pytest

from fakes.command import cells, parts, wait_for

FAULTS = """
    import ctypes, os, signal, subprocess, sys, time
    from torchmatrix import case

    def in_b(fault):
        return fault if os.environ["SIDE"] == "b" else lambda: None

    def flood():
        while True:
            sys.stdout.write("x" * 100_000)

    def leave_children():
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        if os.fork() == 0:
            time.sleep(600)
        os._exit(0)

    FAULTS = {
        "raises": lambda: 1 / 0,
        "segfaults": lambda: ctypes.string_at(0),
        "exits": lambda: os._exit(7),
        "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "hangs": lambda: time.sleep(600),
        "floods": flood,
        "reads": lambda: sys.stdin.readline()[0],
        "leaves": leave_children,
        "leaks": lambda: sys.exit(os.environ["INDEX_TOKEN"]),
    }

    @case(params={"kind": list(FAULTS)})
    def fault(bench, kind):
        return in_b(FAULTS[kind])

    @case
    def sound(bench):
        return lambda: time.sleep(0.002)
"""
STEADY = """
    import os, torch
    from torchmatrix import case

    @case(params={"n": [1, 2]})
    def work(bench, n):
        return lambda: torch.spin(2e-4 * (3 if os.environ["SIDE"] == "b" else 1))
"""


def test_each_fault_costs_one_cell_and_leaves_no_process(command):
    command.variables["INDEX_TOKEN"] = "hunter2hunter2"
    results = command.run(command.write("some.py", FAULTS), "--timeout", "1.5", "--fail-on", "slower", status=3)
    found = {name.removeprefix("fault[kind=").rstrip("]"): cell for name, cell in cells(results).items()}
    assert {cell["status"] for cell in cells(results, 0).values()} == {"ok"}
    assert parts(results, "sound")["total"]["verdict"] == "same"
    assert [name for name, cell in found.items() if cell["status"] == "timeout"] == ["hangs", "floods"]
    for name, words in {
        "raises": "ZeroDivision",
        "segfaults": "SIGSEGV",
        "exits": "status 7",
        "killed": "SIGKILL",
    }.items():
        assert words in found[name]["message"]
    assert "memory" not in found["killed"]["message"]
    assert found["reads"]["status"] == found["leaves"]["status"] == "failed"
    for name in ("raises", "segfaults", "hangs"):
        assert "some.py" in found[name]["traceback"]
        assert "some.py" in (command.folder / "run" / found[name]["log"]).read_text()
    files = [path for path in (command.folder / "run").rglob("*") if path.is_file()]
    assert max(path.stat().st_size for path in files if path.suffix == ".log") < 300_000
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert command.survivors() == []


@pytest.mark.slow
def test_a_parent_that_dies_costs_one_cell(command):
    source = """
    @case
    def orphaned(bench):
        if os.environ["SIDE"] == "b":
            os.symlink(str(os.getpid()), "waiting")
            while os.path.lexists("waiting"):
                torch.spin(0.001)
        yield lambda: None
    """
    waiting = command.folder / "waiting"
    with command.start(*command.arguments(command.write("some.py", STEADY + source), "--in-place")) as process:
        wait_for(waiting.is_symlink)
        # A child of the command that this test started. psutil checks that its number has not changed hands.
        parents = psutil.Process(process.pid).children()
        (parent,) = (one for one in parents if int(os.readlink(waiting)) in [child.pid for child in one.children()])
        parent.kill()
        wait_for(lambda: not parent.is_running() or parent.status() == psutil.STATUS_ZOMBIE)
        waiting.unlink()
        output = process.communicate()[0]
    assert process.returncode == 3, output
    assert [cell["status"] for cell in cells(command.read("run/results.json")).values()] == ["ok", "ok", "failed"]
    assert command.survivors() == []


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, 130, marks=pytest.mark.slow), (signal.SIGKILL, -9)],
)
def test_a_stopped_controller_ends_its_workers_and_can_go_on(command, number, status):
    assert command.stop(command.write("some.py", STEADY), after_rounds=3, number=number) == status
    assert command.survivors() == []
    assert "inconclusive" in command("report", "run", "--format", "csv")
    command("run", "--resume", "--out", "run")
    assert parts(command.read("run/results.json"))["total"]["verdict"] == "slower"


@pytest.mark.slow
def test_killed_at_20_random_moments_it_loses_and_repeats_nothing(command):
    arguments, draw, kept = [*command.arguments(command.write("some.py", STEADY)), "--resume"], random.Random(0), []
    for _ in range(20):
        with command.start(*arguments) as process:
            time.sleep(draw.uniform(0.1, 1.3))
            process.kill()
            process.communicate()
        assert command.rounds()[: len(kept)] == kept
        kept = command.rounds()
    command(*arguments)
    totals = [c for c in command.read("run/results.json")["comparisons"] if c["part"] == "total"]
    assert [total["verdict"] for total in totals] == ["slower", "slower"]
    assert len(command.rounds()) == sum(total["rounds"] for total in totals)
    assert command.survivors() == []


def test_two_runs_never_time_at_the_same_moment(command):
    source = """
        import os, time
        def work():
            def call():
                with open("ticks", "a") as ticks:
                    ticks.write(os.environ["RUN"])
                time.sleep(0.002)
            return call
    """
    target = command.write("some.py", source)
    runs = [
        command.start(*command.arguments(target, "--in-place", "--vary", f"env.RUN={name}", out=name)) for name in "xy"
    ]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    ticks = (command.folder / "ticks").read_text()
    assert ticks.count("xy") + ticks.count("yx") == 1


def test_a_changed_environment_is_not_resumed(command):
    command.stop(command.write("some.py", STEADY), after_rounds=1)
    command.variables["STUB_VERSION"] = "2.1.0"
    assert "its build was 2.0.0 and is 2.1.0" in command("run", "--resume", "--out", "run", "--budget", "1m", status=2)

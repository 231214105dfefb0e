"""Programs that start their own processes, on a simulated torch."""

import pytest

from fakes.command import answers, cells, parts

HEAD = """
import multiprocessing, os, subprocess, sys, time, warnings, torch
b = os.getenv("SIDE") == "b"
class Model(torch.nn.Module):
    def forward(self, seconds):
        torch.spin(seconds)
def train(number):
    optimizer, model, kept = torch.optim.SGD(), Model(), []
    for step in {steps}:
        model(0.001)
        {second}
        optimizer.step()
"""
MULTIPROCESSING = """
if __name__ == "__main__":
    started = [multiprocessing.get_context("{}").Process(target=train, args=[each]) for each in (1, 2)]
    for each in [*(each.start for each in started), *(each.join for each in started)]:
        each()
"""
LATE = "    assert not (b and number == 2)\n"
WAYS = {
    **{method: MULTIPROCESSING.format(method) for method in ("fork", "spawn", "forkserver")},
    "own_variables": """
if sys.argv[1:]:
    train(int(sys.argv[1]))
else:
    for number in "12":
        subprocess.run([sys.executable, __file__, number], env={"SIDE": os.environ["SIDE"]}, start_new_session=True)
""",
    "shell": """
train(int(sys.argv[1])) if sys.argv[1:] else os.system(f"for n in 1 2; do {sys.executable} {__file__} $n; done")
""",
    "plain_fork": """
for number in (1, 2):
    if not os.fork():
        train(number)
        sys.exit()
os.wait(), os.wait()
""",
}


def program(second, way="fork", steps="range(1, 31)"):
    """`second` runs in each step of the second process that is started, in the second column."""
    return HEAD.format(second=f"if b and number == 2: {second}", steps=steps) + WAYS[way]


def test_a_failure_is_placed_in_its_process_however_that_is_started(command):
    targets = [command.write(f"{way}.py", program("assert step <= 20", way)) for way in WAYS]
    results = command.run(*targets, "--only", "failure", status=3)
    found = {case: (each["line"], each["step"], each["process"]) for case, each in cells(results).items()}
    assert found == dict.fromkeys(WAYS, (10, 20, 2))
    assert all("in process 2, after step 20" in each["summary"] for each in results["answers"] if each["is_worse"])
    assert {each["status"] for each in cells(results, 0).values()} == {"ok"}
    assert not command.survivors()


def test_what_another_process_prints_warns_and_holds_is_compared(command):
    programs = {
        "prints": program("step *= 2").replace("optimizer.step()", "optimizer.step(), print('loss', step, number)"),
        "warns": program("warnings.warn('going away')"),
        "leaks": program("kept.append(b'x' * (4 << 20))", "spawn"),
    }
    results = command.run(
        *(command.write(f"{n}.py", e) for n, e in programs.items()), "--only", "failure,result,memory"
    )
    changed = {(each["case"], each["question"]) for each in results["answers"] if each["status"] == "changed"}
    assert changed == {("prints", "result"), ("leaks", "memory")}
    assert [(each["process"], each["line"]) for each in results["divergences"]] == [(2, 11)]
    assert {each["process"] for each in results["memory"] if each["verdict"] == "more"} == {2}
    assert [(each["case"], each["line"]) for each in results["new_warnings"]] == [("warns", 10)]


@pytest.mark.slow
def test_late_code_is_run_in_each_process(command):
    targets = [
        command.write(f"{way}.py", program("pass", way, "range(10**6)").replace(".step()\n", ".step()\n" + LATE))
        for way in ("fork", "spawn")
    ]
    results = command.run(*targets, "--only", "failure", "--steps", "20", status=3)
    assert [(each["line"], each["process"]) for each in cells(results).values()] == [(12, 2)] * 2


@pytest.mark.slow
def test_a_process_that_hangs_is_placed_at_its_line_and_step(command):
    source = program("time.sleep(600 * (step > 20))", steps="range(1, 21 + number)")
    results = command.run(command.write("p.py", source), "--only", "failure", "--timeout", "6", status=3)
    assert "at p.py:10" in cells(results)["p"]["message"] and cells(results)["p"]["step"] in (20, 21)


@pytest.mark.slow
def test_processes_that_wait_for_each_other_between_steps_are_timed(command):
    source = """
        import os, socket, time, torch
        ours, theirs = socket.socketpair()
        optimizer, is_first = torch.optim.SGD(), os.fork()
        while True:
            if is_first:
                time.sleep(0.01 * (3 if os.environ["SIDE"] == "b" else 1))
                optimizer.step(), ours.send(b"x"), ours.recv(1)
            else:
                theirs.recv(1), theirs.send(b"x"), optimizer.step()
    """
    results = command.run(command.write("p.py", source), "--only", "time", "--steps", "30")
    assert (parts(results)["step"]["verdict"], parts(results)["step"]["ratio"]) == ("slower", pytest.approx(3, rel=0.3))


def test_pages_that_processes_share_count_once(command):
    source = """
        import mmap, os, time, torch
        shared = mmap.mmap(-1, 100 << 20)
        optimizer, started = torch.optim.SGD(), []
        for _ in range(2):
            if pid := os.fork():
                started.append(pid)
                continue
            shared[::4096], own = bytes(25600), b"x" * (30 << 20)
            for _ in range(10):
                time.sleep(0.05), optimizer.step()
            os._exit(0)
        [os.waitpid(each, 0) for each in started]
    """
    results = command.run(command.write("p.py", source), "--only", "memory")
    assert 150 << 20 < cells(results)["p"]["memory"]["host_bytes"] < 190 << 20


@pytest.mark.slow
def test_the_step_is_the_slowest_processs(command):
    source = program("time.sleep(0.01)", steps="iter(int, 1)").replace("model(0.001)", "time.sleep(0.002)")
    results = command.run(command.write("p.py", source), "--steps", "30", "--only", "time")
    assert parts(results)["step"]["verdict"] == "slower"
    assert not command.survivors()


def test_a_process_that_only_feeds_another_does_not_stop_it(command):
    source = """
        import os, time, torch
        if not os.fork():
            while True:
                time.sleep(0.001), time.time()
        optimizer = torch.optim.SGD()
        for _ in range(10):
            time.sleep(0.05), optimizer.step()
    """
    results = command.run(command.write("p.py", source), "--only", "failure", "--steps", "20")
    assert answers(results)["failure"]["evidence"] == {"steps": 10, "processes": 1}


def test_a_pools_workers_are_read_before_it_ends_them(command):
    source = program("warnings.warn('going away')", "fork").partition("if __name__")[0]
    source += "with multiprocessing.get_context('fork').Pool(2) as pool:\n    pool.map(train, (1, 2))"
    results = command.run(command.write("p.py", source), "--only", "failure")
    assert (answers(results)["failure"]["status"], len(results["new_warnings"])) == ("same", 1)


def test_a_process_that_is_not_followed_leaves_the_answers_unchecked(command):
    programs = {
        "isolated": """
            import subprocess, sys, torch
            open("libtorch_python.so", "w").write("x")
            maps = "import mmap; f = open('libtorch_python.so', 'r+'); m = mmap.mmap(f.fileno(), 1)"
            subprocess.run([sys.executable, "-I", "-c", f"{maps}; import time; time.sleep(1)"])
            print("loss 1.5")
        """,
        "vanishes": """
            import os, posix, torch
            os.wait() if os.fork() else posix._exit(0)
            print("loss 1.5")
        """,
    }
    results = command.run(
        *(command.write(f"{n}.py", e) for n, e in programs.items()), "--only", "failure,result", status=3
    )
    asked = [each for each in results["answers"] if each["is_asked"]]
    assert [each["status"] for each in asked] == ["unchecked"] * 4
    assert all("could not follow" in each["summary"] for each in asked)


@pytest.mark.parametrize(
    ("target", "said"),
    [("torchrun", "needs a script"), ("torchrun absent.py", "no file absent.py"), ("accelerate 'launch", "quotation")],
)
def test_a_launchers_command_is_checked(command, target, said):
    assert said in command("run", target, "--torch", command.spec, status=2)

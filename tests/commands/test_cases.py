"""The real command with real workers, on a stub of torch."""

import pytest

from fakes.command import cells, parts

HEAD = 'import os, time\nimport torch\nfrom torchmatrix import case\nB = os.environ["SIDE"] == "b"\n'
EVERYTHING = """
@case(params={"n": range(1, 3)})
def steady(bench, n):
    return lambda: torch.spin(n * 2e-4 * (1 + 2 * B)) or ("changed" if B and n == 2 else "kept")

@case
def sequence(bench):
    for step in range(6):
        yield bench.step(lambda: torch.spin(1e-3 * (step + 1) * (5 if B and step >= 3 else 1)), work=step + 1)

@case
def phases(bench):
    def step():
        with bench.phase("kept"):
            torch.spin(2e-4)
        with bench.phase("grown"):
            torch.spin(2e-4 * (1 + 2 * B))
    return step

@case
def resets(bench):
    stock = []
    bench.before_each(lambda: (torch.spin(1e-3 * B), stock.append(1)))
    return lambda: (stock.pop(), torch.spin(2e-3))

@case
def hungry(bench):
    return lambda: len(b"x" * (10**7 * (1 + 3 * B))) > 0

@case(requires="torch>=2.1")
def too_new(bench): ...

@case(devices=["cuda"])
def gpu_only(bench): ...
"""


def write(command, body):
    (command.folder / "some.py").write_text(HEAD + body)
    return "some.py"


def test_every_kind_of_case_on_the_oldest_python(command, oldest_stub):
    command.spec = str(oldest_stub)
    command.variables |= {"MY_TOKEN": "hunter2hunter2", "OMP_WAIT_POLICY": "passive"}
    results = command.run(write(command, EVERYTHING), "--fail-on", "slower", status=1)
    found = cells(results)
    assert results["columns"][0]["python"].startswith("3.8.")
    assert results["columns"][1]["env"].items() >= {"SIDE": "b", "OMP_WAIT_POLICY": "passive"}.items()
    assert "MY_TOKEN" not in results["columns"][1]["env"]
    assert parts(results, "[n=1]")["total"]["ratio"] == pytest.approx(3, rel=0.15)
    assert [parts(results, f"[n={n}]")["total"]["output"] for n in (1, 2)] == ["same", "different"]
    assert (found["sequence"]["cliff"]["step"], cells(results, 0)["sequence"]["cliff"]) == (3, None)
    assert [parts(results, "phases")[name]["verdict"] for name in ("kept", "grown")] == ["same", "slower"]
    assert parts(results, "resets")["total"]["verdict"] == "same"
    assert [change["case"] for change in results["memory"] if change["verdict"] == "more"] == ["some.hungry"]
    assert found["too_new"]["message"] == "requires torch>=2.1, and this column has 2.0.0"
    assert (found["gpu_only"]["status"], found["gpu_only"]["message"][:10]) == ("skipped", "needs cuda")
    assert not list(command.folder.rglob("__pycache__")) + list(oldest_stub.rglob("*.pyc"))


def test_the_clock_waits_for_a_simulated_queue(command):
    body = """
@case
def queued(bench):
    def step():
        with bench.phase("model"):
            torch.launch(2e-3 * (1 + B))
        with bench.phase("loss"):
            torch.spin(1e-3)
    return step

@case
def fills(bench):
    for _ in range(20):
        yield lambda: torch.launch(5e-3)

@case
def launches(bench):
    return lambda: torch.spin(1e-3)
"""
    results = command.run(write(command, body), "--device", "cuda")
    found = cells(results)
    queued = {part["name"]: part["seconds"] for part in found["queued"]["parts"]}
    assert found["queued"]["seconds"] < queued["model"] + 0.7 * queued["loss"]  # the total keeps the overlap
    assert [parts(results, "queued")[name]["verdict"] for name in ("model", "loss")] == ["slower", "same"]
    assert (found["queued"]["bound"], found["launches"]["bound"]) == ("device", "launches")
    assert (found["fills"]["queue"]["fills_at"], found["fills"]["cliff"]) == (8, None)
    assert "artefact" in command.output


def test_a_build_without_kernels_never_falls_back_to_the_cpu(command):
    target = write(command, "@case\ndef f(bench):\n    return lambda: 1")
    vary = ("--vary", "env.STUB_NO_KERNELS=0,1", "--vary", "env.SIDE=a")
    output = command("run", target, "--torch", command.spec, *vary, "--device", "cuda", "--out", "run", status=3)
    assert "has no kernels for the Simulated GPU (sm_90), only sm_80, sm_86; `torchmatrix doctor` lists" in output
    assert [cell["status"] for cell in command.read("run/results.json")["cells"]] == ["ok", "failed"]


def test_a_waiting_column_does_not_run(command):
    body = """
import threading
@case
def f(bench):
    def tick():
        while True:
            os.write(log, os.environ["SIDE"].encode())
            time.sleep(0.001)
    log = os.open("ticks", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    threading.Thread(target=tick, daemon=True).start()
    for _ in range(2):
        yield lambda: time.sleep(0.05)
"""
    command.run(write(command, body), "--in-place")
    ticks = (command.folder / "ticks").read_text()
    assert ticks.count("ab") < len(ticks) / 15


def test_a_run_that_compares_nothing_fails(command):
    command.run(write(command, "@case(devices=['cuda'])\ndef f(bench): ..."), status=3)
    assert "Nothing was compared" in command.output


def test_the_budget_leaves_honest_inconclusives(command):
    body = """
@case
def f(bench):
    while os.path.exists("hold"):
        time.sleep(0.05)
    return lambda: time.sleep(0.01 * (1 + B))
"""
    command.stop(write(command, body), after_rounds=2)
    (command.folder / "hold").touch()
    total = parts(command.run("some.py", "--resume", "--budget", "2s"))["total"]
    assert (total["verdict"], total["more_s"] > 0) == ("inconclusive", True)
    assert "budget" in command.output


def test_list_asks_a_worker_only_for_computed_parameters(command):
    command.variables["SIDE"] = "a"
    assert "some.steady[n=2]" in command("list", write(command, EVERYTHING), "--torch", command.spec)
    command.variables["TORCHMATRIX_CURRENT"] = "/nowhere/python"
    assert "known only once the file is imported" in command("list", "some.py")
    assert "matmul.square[n=256]" in command("list")


@pytest.mark.slow
def test_a_home_path_in_an_id_and_odd_bytes_in_an_error_are_stored_safely(command):
    body = """
@case(params={"path": [os.path.expanduser("~/data")], "fails": [0, 1]})
def f(bench, path, fails):
    if fails:
        raise OSError(os.fsdecode(b"caf\\xe9"))
    return lambda: torch.spin(1e-3)
"""
    found = cells(command.run(write(command, body), status=3))
    assert found["f[path=~/data,fails=0]"]["status"] == "ok"
    assert found["f[path=~/data,fails=1]"]["message"] == "OSError: caf\\udce9"

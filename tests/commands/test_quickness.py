"""What a run does side by side, and what it leaves out, on a simulated torch."""

import pytest

from fakes.command import answers, cells, parts
from torchmatrix.measure.workers.cores import usable_cores

two_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs a core for each column")
HEAD = """
    import os, time, torch
    b = os.getenv("SIDE") == "b"
    class Model(torch.nn.Module):
        def forward(self):
            time.sleep(0.002)
    model, optimizer = Model(), torch.optim.SGD()
"""
# Prints each process's import and its work, as spans of the machine's clock.
NOTING = """
    import os, time
    def note(what, began):
        print("span", what, began, time.clock_gettime(time.CLOCK_MONOTONIC))
    began = time.clock_gettime(time.CLOCK_MONOTONIC)
    time.sleep(0.3)
    note("import", began)
"""
IMPORTS = """
    import sys
    sys.path.append("site-packages")
    import noting
"""
WORK = """
    began = time.clock_gettime(time.CLOCK_MONOTONIC)
    for _ in range(30):
        model()
    noting.note("work", began)
"""


def overlaps(command):
    """The kinds of each two spans that overlap."""
    lines = (line for log in command.folder.glob("run/logs/*/p.log") for line in log.read_text().splitlines())
    spans = [line.split()[1:] for line in lines if line.startswith("span")]
    return [
        (one[0], other[0])
        for at, one in enumerate(spans)
        for other in spans[:at]
        if float(one[1]) < float(other[2]) and float(other[1]) < float(one[2])
    ]


@two_cores
@pytest.mark.parametrize("is_writable", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_first_runs_make_their_imports_side_by_side_and_work_one_after_the_other(command, is_writable):
    command.write("site-packages/noting.py", NOTING)
    command.run(command.write("p.py", IMPORTS + HEAD + WORK), "--only", "compile", *["--in-place"] * is_writable)
    assert overlaps(command) == [("import", "import")] * (not is_writable)


@two_cores
@pytest.mark.slow
@pytest.mark.parametrize("is_library", [True, False])
def test_rounds_import_side_by_side_unless_the_programs_own_time_would_be_disturbed(command, is_library):
    command.write(f"{'site-packages/' * is_library}noting.py", NOTING)
    source = IMPORTS + HEAD + "    time.sleep(0.5)\n    model()"
    command.run(command.write("p.py", source), "--only", "time", "--threads", "2")
    assert (len(overlaps(command)) > 1) == is_library


@two_cores
@pytest.mark.parametrize(
    ("on_import", "later"),
    [("take(fcntl.LOCK_EX)", "pass"), ("take(fcntl.LOCK_SH); torch.launch(0)", "held.take(fcntl.LOCK_EX)")],
    ids=["at once", "while it waits"],
)
def test_what_another_column_holds_from_its_imports_causes_no_failure(command, on_import, later):
    device = "/dev/zero" if later == "pass" else "/dev/urandom"  # which all processes see alike
    held = f"""
        import fcntl, time, torch
        lock = open("{device}")
        def take(kind):
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
        {on_import}
        time.sleep(0.2)
    """
    command.write("held.py", held)
    source = f"    import fcntl, held{HEAD}    {later}\n    model()"
    results = command.run(command.write("p.py", source), "--only", "compile")
    assert [cells(results, at)["p"]["status"] for at in (0, 1)] == ["ok", "ok"]


def test_the_user_hears_of_the_new_column_while_its_first_run_goes_on(command):
    body = """
    model()
    while b and not os.path.exists("notes/heard"):
        time.sleep(0.01)
    """
    (command.folder / "notes").mkdir()
    options = ("--only", "failure", "--writable", "notes", "--timeout", "20")
    with command.start(*command.arguments(command.write("p.py", HEAD + body), *options)) as process:
        line = next(each for each in process.stdout if each.startswith("  runs"))
        (command.folder / "notes/heard").touch()
        process.communicate()
    assert "so far, unconfirmed: it starts in" in line and "SIDE=b" in line
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("loop", "is_long"),
    [
        ("while True:\n        if step > 10**6 or (step == 0 and b is None):\n            break", True),
        ("for _ in range(10**9):\n        if step == 2500:\n            break", False),
        pytest.param("while step < 10**6:", True, marks=pytest.mark.slow),
        pytest.param(
            "for _ in range(10**9):\n        if step / 2500 >= 1:\n            break", False, marks=pytest.mark.slow
        ),
    ],
    ids=["far", "near", "while", "unknown"],
)
def test_a_counter_tells_whether_a_loop_that_may_be_left_is_plainly_long(command, loop, is_long):
    source = f"{HEAD}    step = 0\n    {loop}\n        model()\n        optimizer.step()\n        step += 1"
    command.run(command.write("p.py", source), "--only", "compile")
    first = command.records("checked")[0]
    assert first["stopped"] == is_long
    assert first["steps"] < 5000  # of the 10,000 that fit in the time limit


def test_late_code_is_not_run_for_a_result_that_has_changed_already(command):
    body = "    print('loss', 1 + b)\n    for _ in range(10**6):\n        model()\n        optimizer.step()"
    results = command.run(command.write("p.py", HEAD + body), "--only", "result", "--steps", "5")
    assert answers(results)["result"]["status"] == "changed"
    assert "late" not in {each["question"] for each in command.records("observed")}


def test_the_start_of_cuda_is_timed_with_the_imports(command):
    body = "    os.environ['STUB_CUDA_START_S'] = str(0.3 * b)\n    torch.cuda._lazy_init()\n    time.sleep(0.05)"
    found = parts(command.run(command.write("p.py", HEAD + body), "--only", "time"))
    assert found["total"]["ratio"] < 2 < found["import"]["ratio"]


@pytest.mark.slow
@pytest.mark.parametrize(("epochs", "is_long"), [(10**4, True), (25, False)])
def test_lightnings_epochs_tell_whether_it_is_plainly_long(command, epochs, is_long):
    trainer = """
        class Trainer:
            early_stopping_callback, callbacks, max_steps, global_step = None, (), -1, 0
            def fit(self, step):
                for self.current_epoch in range(self.max_epochs):
                    for _ in range(100):
                        step()
    """
    command.write("site-packages/pytorch_lightning/trainer/trainer.py", trainer)
    body = f"""
    import sys
    sys.path.insert(0, "site-packages")
    from pytorch_lightning.trainer.trainer import Trainer
    Trainer.max_epochs = {epochs}
    Trainer().fit(lambda: (model(), optimizer.step()))
    """
    command.run(command.write("p.py", HEAD + body), "--only", "memory", "--timeout", "40")
    first = command.records("checked")[0]
    assert first["stopped"] == is_long and first["steps"] < 5000

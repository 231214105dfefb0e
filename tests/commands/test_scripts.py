"""Scripts and notebooks as they are."""

import json
import subprocess

import pytest

from fakes.command import cells, parts

TIMERS = """
    import datetime, os, time, timeit, torch
    import library
    from time import monotonic_ns as tick
    from sibling import Stopwatch

    def helper(seconds):
        began = time.perf_counter()
        torch.spin(seconds)
        return time.perf_counter() - began

    b = os.getenv("SIDE") == "b"
    helper(0.004)
    helper(0.004 * (1 + 3 * b))
    for step in range(8):
        began = tick()
        torch.spin(0.001 * (6 if b and step >= 4 else 1))
        assert tick() - began > 0
    began = datetime.datetime.now()
    torch.spin(0.004)
    assert isinstance(began, datetime.datetime) and (datetime.datetime.now() - began).total_seconds() > 0.003
    timeit.timeit(lambda: torch.spin(0.001), number=2 + 6 * b)
    with Stopwatch():
        torch.spin(0.004)
    assert library.clock_types() == (float, "datetime")
"""
SIBLING = """
    import time
    class Stopwatch:
        def __enter__(self):
            self.began = time.time() * 1000
        def __exit__(self, *_):
            print(time.time() * 1000 - self.began)
"""
LIBRARY = """
    import datetime, time
    def clock_types():
        time.time() - time.time()
        return type(time.time()), type(datetime.datetime.now()).__name__
"""
AS_PYTHON_WOULD = """# -*- coding: latin-1 -*-
import atexit, json, multiprocessing, os, sys, time
import torch

def double(value):
    return 2 * value

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        doubled = pool.map(double, [21])
    seen = [__name__, __file__, sys.argv, sys.path[0], os.getcwd(), doubled, "\xe9", json.dumps(time.time())[:2]]
    atexit.register(print, ascii(seen))
    sys.exit(0)
"""


def notebook(*sources):
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": source} for source in sources]})


def audit(command, source, device="cuda"):
    output = command(
        "audit", command.write("s.py", source), "--torch", command.spec, "--device", device, "--out", "run"
    )
    return command.read("run/audit.json"), output


def test_timers_become_parts(command, oldest_stub):
    command.write("sibling.py", SIBLING)
    command.write("site-packages/library.py", LIBRARY)
    command.variables["PYTHONPATH"], command.spec = str(command.folder / "site-packages"), str(oldest_stub)
    results = command.run(command.write("timers.py", TIMERS))
    found = {name: part["verdict"] for name, part in parts(results).items() if name != "import"}
    assert found == {
        "total": "inconclusive",  # the columns ran timeit a different number of times
        "lines 7-9 from line 12": "same",
        "lines 7-9 from line 13": "slower",
        "lines 15-17": "slower",
        "lines 18-20": "same",
        "lines 21-21": "same",
        "lines 4-6 in sibling.py": "same",
    }
    assert "import" in parts(results)
    cell = cells(results)["timers"]
    assert (cell["cliff"]["step"], cells(results, 0)["timers"]["cliff"]) == (4, None)
    assert cell["parts"][1]["source"].endswith("...\nhelper(0.004 * (1 + 3 * b))")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("my r\xe9sum\xe9/a b.py", AS_PYTHON_WOULD.encode("latin-1")),
        ("test.py", AS_PYTHON_WOULD.split("\n", 1)[1].replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_a_script_sees_what_it_sees_under_plain_python(command, stub, name, data):
    (command.folder / name).parent.mkdir(exist_ok=True)
    (command.folder / name).write_bytes(data)
    plain = subprocess.run([stub / "bin/python", name, "-x", "a b"], cwd=command.folder, capture_output=True, text=True)
    command("audit", name, "--torch", command.spec, "--args", "-x 'a b'", "--out", "run")
    (log,) = (command.folder / "run/logs").glob("*/*.log")
    assert set(log.read_text().splitlines()) == {plain.stdout.strip()}


def test_variables_set_before_the_import_take_effect(command):
    source = (
        "import os\nos.environ['STUB_VERSION'] = '9'\nimport torch\nassert torch.__version__ == '9'\ntorch.spin(0.01)"
    )
    assert cells(command.run(command.write("bisect.py", source)))["bisect"]["status"] == "ok"


def test_notebooks(command):
    source = notebook(
        "!touch executed\n%cd /\nfiles = !ls\nimport os, torch",
        "%%bash\ntouch executed",
        "cost = (0.003\n  % 1)\nfor _ in range(2):\n    %time torch.spin(cost)",
        "%%time\nslow = 3 if os.environ['SIDE'] == 'b' else 1\ntorch.spin(cost)",
        "result = %timeit -o -n2 -r 2 torch.spin(cost * slow)\nassert result.best >= cost",
        "%%timeit -n 2 -r1 mine = cost\ntorch.spin(mine)",
    )
    results = command.run(command.write("note.ipynb", source))
    assert {name: part["verdict"] for name, part in parts(results).items() if name.startswith("lines")} == {
        "lines 10-10 in cell 3": "same",
        "lines 11-13 in cell 4": "same",
        "lines 14-14 in cell 5": "slower",
        "lines 16-16 in cell 6": "same",
    }
    assert not (command.folder / "executed").exists()
    assert "never executed: !touch executed; %cd /; !ls; %%bash" in command.output


def test_scripts_that_cannot_run_get_one_plain_sentence(command):
    sources = {
        "asks": ("import torch\ninput('name?')", "line 2 calls input()"),
        "imports": ("import torch\nimport sklearn.svm", "--with scikit-learn"),
        "gpu": (
            "import torch\n\nraise AssertionError('Torch not compiled with CUDA enabled')",
            "line 3 needs a CUDA GPU",
        ),
        "exits": ("import sys\nsys.exit(2)", "exited with status 2"),
    }
    found = cells(
        command.run(*(command.write(f"{name}.py", source) for name, (source, _) in sources.items()), status=3)
    )
    for name, (_, words) in sources.items():
        assert words in found[name]["message"]


def test_audit_moves_time_back_to_its_lines(command):
    source = """
        import time, torch; torch.launch(0)
        for step in range(5):
            t0 = time.time()
            torch.launch(0.01)
            t1 = time.time()
            torch.Tensor().to("cuda")
            t2 = time.time()
            print(t1 - t0, t2 - t1)
    """
    found, output = audit(command, source)
    model, loss = found["regions"]
    assert (model["start_line"], model["end_line"], model["misleading"], loss["misleading"]) == (3, 5, True, True)
    assert model["synchronized_s"] == pytest.approx(loss["as_written_s"], rel=0.3)
    assert [(finding["kind"], finding["line"]) for finding in found["findings"]] == [("wrong-lines", 5)]
    assert "belongs to lines 3-5" in output


def test_audit_names_a_filling_queue_and_bad_habits(command):
    source = """
        import time, torch; torch.launch(0)
        for step in range(24):
            began = time.time()
            torch.launch(0.005)
            print(time.time() - began)
        for step in range(4):
            began = time.time()
            time.sleep(0.05 if step == 0 else 0.001)
            rows = [torch.Tensor().cuda() for _ in range(300)]
            print(time.time() - began)
            torch.cuda.empty_cache()
    """
    found = {finding["kind"]: finding["line"] for finding in audit(command, source)[0]["findings"]}
    assert found == {"queue-fills": 3, "first-call": 7, "tiny-copies": 9, "empty-cache": 11}


def test_audit_passes_correct_scripts(command):
    source = """
        import time, torch
        for step in range(5):
            torch.cuda.synchronize()
            torch.launch(0)
            began, start, end = time.time(), torch.cuda.Event(True), torch.cuda.Event(True)
            start.record()
            torch.launch(0.005)
            end.record()
            torch.cuda.synchronize()
            print(time.time() - began, start.elapsed_time(end))
    """
    found, output = audit(command, source)
    assert ([region["misleading"] for region in found["regions"]], found["findings"]) == ([False, False], [])
    assert "clean bill" in output


def test_audit_on_a_cpu_has_no_queue(command):
    assert "no queue to mislead" in audit(command, "import time\nt = time.time()\nprint(time.time() - t)", "cpu")[1]


@pytest.mark.slow
def test_asking_for_a_device_is_no_part_of_a_timer(command):
    source = """
        import os, time, torch
        if os.environ["SIDE"] == "b":
            torch.cuda.is_initialized = lambda: time.sleep(0.005)
        for _ in range(3):
            began = time.perf_counter()
            time.sleep(0.002)
            print(time.perf_counter() - began)
    """
    results = command.run(command.write("p.py", source), "--only", "time")
    assert next(each for name, each in parts(results).items() if name.startswith("lines"))["verdict"] == "same"

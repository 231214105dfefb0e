"""The answers, their gates and what is said while they arrive, on a simulated torch."""

import csv
import io
import os
import re
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import torchmatrix
from fakes.command import answers, cells, wait_for

COUNTED = ("--only", "failure,result,compile,memory")
TRAINS = """
    import os, time, warnings, torch
    b = os.environ["SIDE"] == "b"
    optimizer, kept = torch.optim.SGD(), []
    for step in range({steps}):
        optimizer.step()
        {line}
"""


def program(command, line="pass", steps=30):
    return command.write("train.py", TRAINS.format(line=line, steps=steps))


def test_a_program_gets_five_answers_in_every_format(command):
    results = command.run(program(command, "torch.spin(0.001 * (1 + 2 * b)); print('loss', step)"))
    statuses = {"failure": "same", "result": "same", "compile": "same", "memory": "same", "time": "changed"}
    assert {name: each["status"] for name, each in answers(results).items()} == statuses
    lines = command.output.splitlines()
    assert lines.index(
        "  results  same: Identical, in 30 printed lines. It calls no model that could be followed."
    ) < next(at for at, line in enumerate(lines) if "so far, unconfirmed: total" in line)
    assert "so far, unconfirmed: step roughly" in command.output
    assert any(line.startswith("  time     SLOWER: ") and line.endswith(" [docs/method.md]") for line in lines)
    row = next(csv.DictReader(io.StringIO(command("report", "run", "--format", "csv"))))
    assert {name: row[name] for name in statuses} == statuses
    tests = ElementTree.fromstring(command("report", "run", "--format", "junit")).iter("testcase")
    assert {test.get("name") for test in tests} == {"train", *(f"train: {name}" for name in statuses if name != "time")}
    assert "SLOWER" in command("report", "run", "--format", "md")
    frame = torchmatrix.load(command.folder / "run").answers
    assert dict(zip(frame.question, frame.status, strict=True)) == statuses


def test_a_failure_is_the_finding_and_the_steps_before_it_are_compared(command):
    results = command.run(program(command, "print('loss', step); assert step < 9 or not b, 'too late'"), status=3)
    assert [cells(results)["train"][name] for name in ("file", "line", "step")] == ["train.py", 6, 10]
    found = answers(results)
    assert [found[name]["status"] for name in ("failure", "result", "time")] == ["changed", "same", "unchecked"]
    assert "train no longer runs in" in command.output and "AssertionError: too late" in found["failure"]["summary"]
    assert command.rounds() == []


def test_a_baseline_that_cannot_start_ends_the_run(command):
    results = command.run(program(command, "assert b; time.sleep(0.01)", steps=10**6), status=3)
    assert answers(results)["failure"]["summary"].startswith("It runs in")
    assert command.rounds() == []


def test_a_package_that_does_not_fit_the_release_is_told_from_a_fault_of_the_program(command, tmp_path_factory):
    site = tmp_path_factory.mktemp("own") / "site-packages"
    site.mkdir()
    (site / "models.py").write_text("print('Disabling PyTorch because PyTorch >= 2.5 is required')\nnn.Module")
    command.variables["PYTHONPATH"] = str(site)
    command.run(command.write("s.py", "import torch, models\nprint(1)"), "--only", "failure", status=3)
    assert "models does not fit this release" in command.output and "PyTorch >= 2.5 is required" in command.output


def test_a_new_warning_is_listed_once_with_its_line_and_can_be_accepted(command):
    target = program(
        command, "warnings.warn('old', FutureWarning); b and warnings.warn('It will be removed.', DeprecationWarning)"
    )
    results = command.run(target, "--only", "failure", "--fail-on", "warning", status=1)
    assert [(w["category"], w["file"], w["line"]) for w in results["new_warnings"]] == [
        ("DeprecationWarning", "train.py", 6)
    ]
    command.write("torchmatrix.toml", '[[accepted]]\ncase = "train"\nquestion = "failure"\nreason = "known"')
    assert (
        answers(command.run(target, "--only", "failure", "--fail-on", "warning", out="known"))["failure"]["accepted"]
        == "known"
    )


def test_a_stopped_program_is_said_to_reach_its_end_only_with_its_loops_cut_short(command):
    results = command.run(program(command, "time.sleep(0.002)", steps=10**6), "--only", "failure", "--steps", "20")
    said = answers(results)["failure"]["summary"]
    assert said == "Yes, for its first 20 steps. With its loops cut short it runs to its end."


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("print('loss', float('nan') if b and step > 5 else 0.5)", "nan", "`loss nan`"),
        ("print('label:', 'cat' if b else 'dog')", "text", "SIDE=b prints `label: cat`"),
        ("began = time.time(); print(f'loss {1 + b:.2f}, {time.time() - began:.7f}')", "text", "loss 2.00"),
    ],
)
def test_a_changed_print_trips_the_gate(command, line, kind, words):
    results = command.run(program(command, line), *COUNTED, "--fail-on", "different", status=1)
    assert [each["kind"] for each in results["divergences"]] == [kind]
    assert words in command.output and command.rounds() == []


def test_a_result_that_was_not_checked_is_no_green_gate(command):
    command.run(program(command), *COUNTED, "--fail-on", "different", status=3)
    assert "results not checked: It calls no model and prints no result" in command.output


@pytest.mark.slow
def test_a_program_that_does_less_is_not_called_faster(command):
    source = """
        import os, time
        done = 0 if os.environ["SIDE"] == "b" else 24
        time.sleep(0.005 + done / 500)
        print("did", done)
    """
    results = command.run(command.write("s.py", source))
    assert "faster" not in {each["verdict"] for each in results["comparisons"] if each["part"] == "total"}
    assert "s gives a different result" in command.output and "no speed-up is claimed" in command.output


@pytest.mark.parametrize(
    ("line", "leaks"),
    [
        ("kept.append(os.urandom(b << 19))", True),
        ("kept.append(os.urandom(1 << 19)); del kept[: -30 * b - 1]", False),
    ],
)
def test_a_leak_is_told_from_a_cache_that_levels_off(command, line, leaks):
    results = command.run(program(command, line, steps=150), "--only", "memory", "--fail-on", "memory", status=1)
    (growth,) = (each for each in results["memory"] if each["kind"] == "growth")
    assert growth["column_bytes"] == pytest.approx(leaks << 19, rel=0.1)
    assert ("It leaks" in command.output, "would fill this machine" in command.output) == (leaks, leaks)


def test_the_newest_column_that_passes_is_named(command):
    target = program(command, "print(step); assert os.environ['SIDE'] != 'c'")
    output = command(
        "run", target, "--torch", command.spec, "--vary", "env.SIDE=a,b,c", *COUNTED, "--out", "run", status=3
    )
    assert re.search(r"passes everything asked is .*SIDE=b\. .*SIDE=c fails", output)


def test_an_interrupted_run_gives_its_ratio_so_far(command):
    target = program(command, "time.sleep(0.01 * (1 + b))")
    with command.start(*command.arguments(target, "--only", "time")) as process:
        wait_for(command.rounds)
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert "which is unconfirmed" in output.partition("so far\n")[2]


def test_a_run_is_repeated_with_its_columns(command):
    first = command.run(target := program(command), "--only", "failure")
    command("run", target, "--repeat", "run", "--only", "failure", "--out", "again")
    assert [each["id"] for each in command.read("again/results.json")["columns"]] == [
        each["id"] for each in first["columns"]
    ]


def test_columns_beyond_the_memory_cap_are_measured_in_groups(command):
    columns = ("--torch", command.spec, "--vary", "env.SIDE=a,b,c", "--threshold", "80")
    command("run", "-c", "torch.spin(1e-4)", *columns, "--memory-cap", "1.3GB", "--only", "time", "--out", "run")
    assert {len(each["samples"]) for each in command.rounds()} == {2}
    assert len({column for each in command.rounds() for column in each["samples"]}) == 3


def test_two_processes_of_one_column_leave_their_parent_alive(command):
    command.run(program(command, "print('loss', 1 + b * 1e-6)"), "--only", "result")
    assert not [log for log in command.folder.glob("run/logs/*/worker.log") if "Traceback" in log.read_text()]


def test_a_baseline_that_cannot_be_imported_leaves_every_answer_unchecked(command, tmp_path_factory):
    (broken := tmp_path_factory.mktemp("broken")).joinpath("sitecustomize.py").write_text(
        "import sys; sys.modules['torch'] = None"
    )
    columns = ("--torch", command.spec, "--vary", f"env.PYTHONPATH={broken},.")
    command("run", program(command), *columns, "--fail-on", "different", "--out", "run", status=3)
    assert {each["summary"].split()[-1] for each in command.read("run/results.json")["answers"]} == {"failed."}


@pytest.mark.slow
def test_an_explanation_says_what_was_not_tried_and_resumes_from_its_finished_profiles(command):
    """The stub has no profiler of operators."""
    statement = ("-c", "torch.spin(1e-3 * cost)", "--setup", "import os; cost = 1 + 2 * (os.environ['SIDE'] == 'b')")
    arguments = ("explain", *command.arguments(*statement, "--only", "time", "--no-experiments")[1:])
    for flags in ((), ("--resume",)):
        command(*arguments, *flags)
        for text in (command.read("run/explain.json")["answer"], (command.folder / "run/issue.md").read_text()):
            assert "Not tried: the profile by operator" in text and "No single call" not in text
        assert (command.folder / "run/samples.jsonl").read_text().count('"profile python"') == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("on_one", "threads", "said"),
    [
        ("3", 1, "SIDE=b on 1 thread than"),
        pytest.param("1", None, "no such gap was shown", marks=pytest.mark.slow),
        pytest.param("1 / 0", None, "was not decided", marks=pytest.mark.slow),
    ],
)
def test_beside_a_busy_core_a_gap_is_explained_on_the_threads_that_have_one(command, on_one, threads, said):
    command.launcher = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    setup = f"import os; cost = 1 if os.environ['SIDE'] == 'a' else {on_one} if torch.get_num_threads() == 1 else 3"
    flags = ("--threads", "2", "--only", "time", "--no-experiments")
    with subprocess.Popen([*command.launcher, sys.executable, "-c", "while True: pass"]) as busy:
        try:
            command("explain", *command.arguments("-c", "torch.spin(1e-3 * cost)", "--setup", setup, *flags)[1:])
        finally:
            busy.kill()
    found = command.read("run/explain.json")
    assert (found["threads"], found["verdict"]) == (threads, "slower") and said in found["answer"]
    assert ("on 1 thread" in (command.folder / "run/issue.md").read_text()) == bool(threads)


def test_a_time_that_reaches_the_output_by_any_way_is_no_result(command):
    source = """
        import os, time, torch
        class Meter:
            def update(self, value):
                self.value = value
        meter, began = Meter(), time.time()
        time.sleep(0.22 if os.environ["SIDE"] == "b" else 0.12)
        meter.update(time.time() - began)
        print(f"Data {meter.value:.1f} Loss 6.9".replace("0.", ""))
    """
    assert answers(command.run(command.write("p.py", source), "--only", "result"))["result"]["status"] == "same"


@pytest.mark.parametrize(
    ("when", "status", "said"),
    [
        ("is_new", "changed", "loss nan"),
        pytest.param("is_new and is_first", "unchecked", "in 1 of 4 runs", marks=pytest.mark.slow),
        pytest.param("is_new == is_first", "same", "in some runs of both columns", marks=pytest.mark.slow),
    ],
)
def test_a_late_nan_is_passed_only_if_both_columns_print_it(command, when, status, said):
    source = f"""
        import os, torch
        mine = os.path.join(os.environ["TEST_FOLDER"], "runs", os.environ["SIDE"])
        is_new, is_first = mine.endswith("b"), not os.path.exists(mine)
        os.makedirs(mine, exist_ok=True)
        diverges, optimizer = {when}, torch.optim.SGD()
        for step in range(10**9):
            optimizer.step()
            torch.spin(0.002)
            if step % 50 == 0:
                print("loss", float("nan") if diverges and step > 100 else 0.5)
    """
    (command.folder / "runs").mkdir()
    target, flags = command.write("p.py", source), ("--only", "result", "--writable", "runs", "--timeout", "2")
    found = answers(command.run(target, *flags, status=3 * (status == "unchecked")))["result"]
    assert found["status"] == status and said in found["summary"]

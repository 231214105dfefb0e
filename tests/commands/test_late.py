"""A program's late code and its lines that were not run, on a simulated torch."""

import textwrap

import pytest

from fakes.command import answers, cells

HEAD = """\
import os, torch
b = os.getenv("SIDE") == "b"
class Model(torch.nn.Module):
    def forward(self):
        pass
model, optimizer, losses = Model(), torch.optim.SGD(), []
for step in range(1, 10**9 + 1):
    model()
    optimizer.step()
    losses.append(step)
"""
BRIEFLY = ("--steps", "60", "--only")


def program(command, rest, name="train.py"):
    return command.write(name, HEAD + textwrap.dedent(rest).lstrip("\n"))


def test_a_late_failure_has_its_line_and_its_step(command):
    program(command, "#\n    if step % 500_000 == 0:\n        model.save() if b else None\ntorch.ones(1, device=0)")
    results = command.run("train.py", *BRIEFLY, "failure", status=3)
    cell, answer = cells(results)["train"], answers(results)["failure"]
    assert (cell["status"], cell["file"], cell["line"], cell["step"]) == ("failed", "train.py", 13, 500_000)
    assert (answer["status"], answer["is_worse"]) == ("changed", True) and "train.py:13" in answer["summary"]
    assert results["coverage"][1]["not_run"] == [{"file": "train.py", "line": 14}]
    for text in (command.output, (command.folder / "run/report.html").read_text()):
        assert "Not run: train.py:14" in text


def test_what_the_shortening_causes_is_no_finding(command):
    program(command, "losses[5000]", "both.py")
    program(command, "assert not b or len(losses) > 4", "one.py")
    results = command.run("both.py", "one.py", *BRIEFLY, "failure", "--fail-on", "failure")
    both, one = (each for each in results["answers"] if each["question"] == "failure")
    assert both["status"] == one["status"] == "same"
    assert "fails in both columns at both.py:11" in both["summary"] and "in some tries" in one["summary"]


def test_an_evaluation_that_needs_all_its_batches_gets_them(command):
    program(command, "scores = [model() for _ in range(50)]\nscores[49]\ntorch.ones(1, device=torch.device('cpu'))")
    results = command.run("train.py", *BRIEFLY, "failure")
    assert "runs to its end" in answers(results)["failure"]["summary"] and not results["coverage"][1]["not_run"]


def test_a_result_that_only_the_last_line_prints_is_compared(command):
    program(command, "print('accuracy', 0.5 + 0.25 * b)")
    answer = answers(command.run("train.py", *BRIEFLY, "result"))["result"]
    assert answer["status"] == "changed" and "accuracy 0.75" in answer["summary"] and "train.py:11" in answer["summary"]


def test_memory_that_only_late_code_needs_is_found(command):
    program(command, "held = b'x' * (b * 200 << 20)")
    answer = answers(command.run("train.py", *BRIEFLY, "memory"))["memory"]
    assert answer["is_worse"] and "late code" in answer["summary"]


def test_the_pass_writes_nothing_real(command):
    program(command, "open('final.txt', 'w').write('barely trained')")
    answer = answers(command.run("train.py", "--in-place", *BRIEFLY, "failure"))["failure"]
    assert "runs to its end" in answer["summary"] and not (command.folder / "final.txt").exists()


@pytest.mark.slow
def test_a_pass_that_cannot_be_cut_says_where_it_ended(command):
    source = HEAD.partition("for step")[0] + "list(map(lambda _: model(), range(10**9)))\ntorch.ones(1, device=0)"
    results = command.run(command.write("train.py", source), "--budget", "40s", *BRIEFLY, "failure")
    assert "did not reach its end" in answers(results)["failure"]["summary"]
    assert results["coverage"][1]["not_run"] == [{"file": "train.py", "line": 8}]


def test_a_program_that_ends_by_itself_is_run_once(command):
    source = "import os, torch\nopen('runs', 'a').write('x')\nif os.getenv('NEVER'):\n    torch.tensor(0)"
    results = command.run(command.write("short.py", source), "--in-place", "--only", "failure")
    assert [(each["lines"], each["lines_run"]) for each in results["coverage"]] == [(2, 1), (2, 1)]
    assert (command.folder / "runs").read_text() == "xx"
    assert all(each["found"] in (None, {}) for each in command.records("observed"))

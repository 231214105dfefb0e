"""The view of a finding in the terminal and the run folder, on a simulated torch."""

import html

CASES = """
    from torchmatrix import case

    @case
    def runs(bench):
        return lambda: 1

    @case(devices=["cuda"], params={"n": [1, 2, 3]})
    def on_a_gpu(bench, n):
        return lambda: n
"""
STEP = """
    import os

    def step(**options):
        if os.environ["SIDE"] == "b":
            raise ValueError(
                "It is refused. " + "That has reasons. " * 60 + "Allow it with allow().",
            )

    def call():
        return step(password="hunter2 <b>")
"""


def test_a_failure_is_quoted_from_an_imported_file_and_its_long_error_is_told_once_and_whole(command):
    command.write("steps.py", STEP)
    command.run(command.write("p.py", "import torch, steps\nsteps.call()\n"), "--only", "failure", status=3)
    (command.folder / "steps.py").unlink()
    shown = command("report", "run", "--format", "md")
    page = html.unescape((command.folder / "run/report.html").read_text())
    for text in (command.output, page):
        assert "steps.py:5" in text and "raise ValueError(" in text and '+ "Allow it with allow().",' in text
        assert text.count("That has reasons. Allow it with allow().") == 1
        assert "torchmatrix fix p.py" in text
    assert "      raise ValueError(\n" in shown
    assert "NOT CHECKED" not in command.output + shown + page


def test_a_quoted_line_holds_no_secret(command):
    command.write("steps.py", STEP.replace("step(password", "int(os.environ['SIDE'] == 'a') or int(password"))
    command.run(command.write("p.py", "import torch, steps\nsteps.call()\n"), "--only", "failure", status=3)
    assert 'int(password="***")' in command.output
    assert "hunter2" not in command.output + (command.folder / "run/quotes.json").read_text()


def test_skipped_cases_are_counted_once_with_their_reason(command):
    command.run(command.write("cases.py", CASES), "--only", "failure,result")
    answers = command.output.partition("4 cases: ")[2].splitlines()[1:4]
    assert answers == [
        "  runs     same: 1 case.",
        "  results  same: 1 case.",
        "  skipped  3 cases: needs cuda, and this run is on cpu.",
    ]
    assert command.output.count("needs cuda") == 1 and "not checked" not in command.output

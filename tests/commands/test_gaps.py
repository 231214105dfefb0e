"""An answer whose patch the program has removed is not checked, whichever process it happens in."""

import pytest

from fakes.command import answers

PROGRAM = """
    import io, os, sys, time, timeit, torch, warnings
    model = type("Model", (torch.nn.Module,), dict(forward=lambda self: time.sleep(0.002)))()
    for step in range(6):
        model()
        print(step)
    if os.environ["SIDE"] == "b":
        {fault}
"""
# The first run of each column leaves a mark, so that only the processes after it have the fault.
LATER = "os.path.exists(mark := os.environ['TEST_FOLDER'] + '/marks/b') and {} or open(mark, 'a').close()"


def answered(command, fault, *arguments, status=3):
    (command.folder / "marks").mkdir()
    target = command.write("p.py", PROGRAM.format(fault=fault))
    return answers(command.run(target, "--writable", "marks", *arguments, status=status))


@pytest.mark.parametrize(
    ("question", "fault", "named"),
    [
        ("failure", "warnings._showwarnmsg = print", "replaces warnings._showwarnmsg"),
        ("time", LATER.format("setattr(timeit.Timer, 'timeit', None)"), "replaces timeit.Timer.timeit"),
        ("result", LATER.format("setattr(sys.stderr, 'write', len)"), "replaces sys.stderr.write"),
    ],
    ids=["in the first run", "in a timed round", "in the comparison of results"],
)
def test_only_the_answer_that_needs_the_patch_is_unchecked(command, question, fault, named):
    found = answered(command, fault, "--only", f"{question},compile", "--fail-on", question)
    assert (found[question]["status"], found["compile"]["status"]) == ("unchecked", "same")
    assert named in found[question]["summary"] and "SIDE=b" in found[question]["summary"]
    assert [each["question"] for each in command.records("gap")] == [question]
    assert {each["verdict"] for each in command.read("run/results.json")["comparisons"]} <= {"inconclusive"}


def test_a_crash_is_reported_without_its_patches(command):
    found = answered(command, "warnings._showwarnmsg = print; 1 / 0", "--only", "failure")
    assert found["failure"]["status"] == "changed" and "ZeroDivisionError" in found["failure"]["summary"]

"""What a run says of crashes and warnings, and what its answers rest on, on a simulated torch."""

import pytest

from fakes.command import answers, cells

COUNTED = ("--only", "failure,result,compile,memory")
TRAINS = """
    import ctypes, os, threading, torch
    b = os.environ["SIDE"] == "b"
    optimizer = torch.optim.SGD()
    for step in range(30):
        print("loss", step)
        torch.spin(0.001)
        if step == 11 and {when}:
            {fault}
        optimizer.step()
"""
CRASH, DEADLOCK = "ctypes.string_at(0)", "threading.Event().wait()"


@pytest.mark.parametrize(
    ("fault", "when"),
    [
        (CRASH, "b"),
        pytest.param(CRASH, "not b", marks=pytest.mark.slow),
        pytest.param(CRASH, "True", marks=pytest.mark.slow),
        (DEADLOCK, "b"),
    ],
)
def test_a_crash_or_a_deadlock_is_placed_after_its_steps(command, fault, when):
    target = command.write("p.py", TRAINS.format(when=when, fault=fault))
    results = command.run(target, *COUNTED, *("--timeout", "3") * (fault == DEADLOCK), status=3)
    found = answers(results)
    assert "after step 11" in found["failure"]["summary"] and "first step" not in command.output
    assert cells(results, column=int(when != "not b"))["p"]["step"] == 11
    compared = ("unchecked", 0) if when == "True" else ("same", 11)
    assert (found["result"]["status"], found["result"]["evidence"]["steps"]) == compared
    for question in ("compile", "memory"):
        assert (found[question]["status"], found[question]["summary"][:11]) == ("unchecked", "It fails in")


def test_a_crash_in_a_timed_round_is_placed_too(command):
    (command.folder / "runs").mkdir()
    again = 'b and (os.path.exists("runs/b") or open("runs/b", "w").close())'
    target = command.write("p.py", TRAINS.format(when=again, fault=CRASH))
    assert cells(command.run(target, "--only", "time", "--writable", "runs", status=3))["p"]["step"] == 11


def test_a_crash_is_before_the_first_step_only_where_steps_are_known(command):
    source = TRAINS.replace("== 11", "== 0").format(when="b", fault=CRASH)
    command.run(command.write("p.py", source), "--only", "failure", status=3)
    assert "before its first step" in command.output
    command.run(command.write("q.py", f"import ctypes\n{CRASH}"), "--only", "failure", status=3, out="none")
    assert "step" not in command.output.partition("It fails in both")[2].partition("SIGSEGV")[0]


def test_only_the_warnings_of_torchs_own_imports_are_left_out(command, tmp_path_factory):
    site = tmp_path_factory.mktemp("own") / "site-packages"
    warns = "import warnings\nwarnings.warn({!r}, DeprecationWarning)\n".format
    files = {
        "more/lazy.py": "def use():\n    import torch.inner",
        "more/inner.py": warns("of a part that torch loads") + "import needed",
        "needed.py": warns("of a package that torch needs"),
        "more/tools.py": "import torch.api\ntorch.api.old('of torch using itself')",
        "more/api.py": "import warnings\ndef old(text):\n    warnings.warn(text, DeprecationWarning)",
        "more/retired.py": warns("of a deprecated module"),
        "library.py": "import torch.api\ntorch.api.old('of a library that uses torch')",
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    source = f"""
        import os, sys, torch
        torch.__path__.append({str(site / "more")!r}), sys.path.append({str(site)!r})
        if os.environ["SIDE"] == "b":
            import torch.lazy, torch.tools
            torch.lazy.use()
            import torch.retired
            import library
            torch.api.old("of a call")
    """
    results = command.run(command.write("p.py", source), "--only", "failure")
    assert [(each["message"], each["line"]) for each in results["new_warnings"]] == [
        ("of a deprecated module", 6),
        ("of a library that uses torch", 7),
        ("of a call", 8),
    ]


def test_every_answer_says_what_it_rests_on(command):
    results = command.run(command.write("p.py", TRAINS.format(when="False", fault="pass")))
    found = {name: each["evidence"] for name, each in answers(results).items()}
    assert found["failure"] == found["compile"] == {"steps": 30, "processes": 1}
    assert found["memory"]["steps"] == 30 and found["memory"]["processes"] >= 1
    assert found["time"]["steps"] == 30 and 2 <= found["time"]["processes"] <= len(command.rounds())


def test_a_new_optimizer_goes_on_with_the_steps_whenever_the_old_one_is_collected(command):
    source = """
        import gc, torch
        gc.disable()
        for phase in range(2):
            optimizer = torch.optim.SGD()
            optimizer.cycle = optimizer
            for step in range(10):
                optimizer.step()
    """
    results = command.run(command.write("p.py", source), "--only", "failure")
    assert answers(results)["failure"]["evidence"]["steps"] == 20

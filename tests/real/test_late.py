"""Late code, lines that were not run, and saved files, on real releases."""

from pathlib import Path

import pytest

from fakes.command import answers, cells

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
DATA = Path(__file__).parents[1] / "data/late"
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
SIDES = ("--torch", "1.13.0", "--vary", "env.SIDE=a,b")


def test_files_cross_the_upgrade_and_names_are_looked_up(real_command):
    programs = [DATA / f"{name}.py" for name in ("saves_all_kinds", "resumes", "unrun_names")]
    real_command("run", *programs, "--torch", "1.13.0,2.4.0", "--only", "failure", "--steps", "60", *ON_THE_CPU)
    results = real_command.read("run/results.json")
    found = {each["case"]: each for each in results["answers"] if each["question"] == "failure"}
    assert [found[each.stem]["status"] for each in programs] == ["same", "same", "changed"]
    assert found["unrun_names"]["summary"].count("was not run") == 1
    assert "unrun_names.py:7" in found["unrun_names"]["summary"] and "torch.symeig" in found["unrun_names"]["summary"]
    usable = {
        each["path"] for each in results["saved_files"] if each["read_by"] == "2.4.0" and each["status"] == "same"
    }
    assert usable == {"states.pt", "whole.pt", "traced.pt", "last.pt"}


def test_a_file_that_the_column_cannot_use_is_named(real_command):
    programs = [DATA / "saves_all_kinds.py", DATA / "resumes.py"]
    real_command("run", *programs, *SIDES, "--only", "failure", "--steps", "60", *ON_THE_CPU)
    results = real_command.read("run/results.json")
    changed = {each["path"]: each for each in results["saved_files"] if each["status"] == "changed"}
    assert changed.keys() == {"whole.pt", "last.pt"} and "gain" in changed["whole.pt"]["error"]
    assert (changed["last.pt"]["line"], changed["last.pt"]["error"]) == (12, "KeyError: 'weights'")
    assert all(each["is_worse"] for each in results["answers"] if each["question"] == "failure")


@pytest.mark.slow
def test_a_late_result_is_found_in_its_layer_and_explained(real_command):
    real_command("explain", DATA / "late_evaluation.py", *SIDES, "--only", "result", "--no-experiments", *ON_THE_CPU)
    found = real_command.read("run/explain.json")["divergence"]
    assert (found["module"], found["line"]) == ("1", 9)


@pytest.mark.slow
def test_a_late_failure_is_bisected_and_explained(real_command):
    ends = ("--good", "2.4.0", "--bad", "2.8.0", "--among", "2.4.0,2.5.1,2.6.0,2.8.0", "--for", "failure")
    real_command("bisect", DATA / "late_reload.py", *ends, *ON_THE_CPU)
    assert [each["bad"] for each in real_command.read("run/bisect.json")["steps"]] == ["2.6.0"]
    answer = real_command.read("run/explain.json")["answer"]
    assert "late_reload.py:16" in answer and "weights_only=False" in answer


@pytest.mark.slow
def test_an_exported_program_of_the_baseline_is_refused(real_command):
    flags = ("--torch", "2.4.0,2.8.0", "--only", "failure", "--fail-on", "failure")
    real_command("run", DATA / "old_checkpoint.py", *flags, *ON_THE_CPU, status=1)
    results = real_command.read("run/results.json")
    assert "model.pt2" in answers(results)["failure"]["summary"] and cells(results)["old_checkpoint"]["status"] == "ok"
    assert "version" in results["saved_files"][0]["error"]

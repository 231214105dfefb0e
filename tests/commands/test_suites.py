"""A suite's ordinary tests. The columns differ in SIDE, which is `a` in the baseline."""

import os
from xml.etree import ElementTree

import pytest

from fakes.command import Command
from fakes.projects import totals, with_pytest
from torchmatrix.loading import load_findings
from torchmatrix.report.gate import gate

LIBRARY = """
    import os, warnings
    IS_NEW = os.environ["SIDE"] != "a"

    def schedule():
        if IS_NEW:
            raise TypeError("unexpected keyword argument 'verbose'")

    def load():
        if IS_NEW:
            warnings.warn("load() will be removed", FutureWarning)

    def once(given=[]):
        if not given:
            given.append(warnings.warn("once a process"))
"""
CONFTEST = """
    import pytest, library
    collect_ignore = ["test_ignored.py"] * library.IS_NEW

    @pytest.fixture
    def scheduler():
        library.schedule()
"""
TESTS = """
    import os, random, signal, unittest, warnings
    import pytest
    from library import IS_NEW, load, once, schedule

    def test_passes(tmp_path, capsys):
        assert not tmp_path.parents[1].name.startswith("pytest-of-")
        print("x")
        assert capsys.readouterr().out == "x\\n"

    @pytest.mark.parametrize("n", range(38))
    def test_schedule(n):
        schedule()

    class TestClass:
        def test_fixture(self, scheduler): ...

    class Old(unittest.TestCase):
        def test_subtests(self):
            for n in range(2):
                with self.subTest(n):
                    n or schedule()

    def test_crashes():
        if IS_NEW:
            os.kill(os.getpid(), signal.SIGSEGV)

    @pytest.mark.parametrize("n", range(2))
    def test_warns(n):
        load()

    def test_expects_a_warning():
        with pytest.warns(UserWarning):
            warnings.warn("expected" if IS_NEW else "other words")

    @pytest.mark.skipif(IS_NEW, reason="not there")
    def test_skipped_now():
        once()

    def test_warns_in_its_place():
        once()

    @pytest.mark.xfail
    def test_expected(): assert False

    def test_broken(): assert 1 == 2

    def test_mended(): assert IS_NEW

    @pytest.mark.parametrize("n", range(12))
    def test_luck(n):
        assert (random.random() < 0.5) == IS_NEW

    if IS_NEW:
        def test_new(): ...
    else:
        def test_gone(): ...
"""
ORDER = """
    import os, time, pytest
    from library import IS_NEW
    left = []

    def test_leaves(): left.append(IS_NEW)
    def test_after_it(): assert True not in left
    def test_hangs(): time.sleep(600 * IS_NEW)
    def test_exits(): IS_NEW and pytest.exit("enough")
    def test_last(): ...
"""
MIXED = """
    import os, torch
    def work(): torch.spin(0.002 * (3 if os.environ["SIDE"] == "b" else 1))
    def test_timed(benchmark): benchmark(work)
    def test_plain(): work()
"""


def in_project(command):
    with_pytest(command)
    command.write("library.py", LIBRARY)
    return command


def runs(results):
    return {each["case"].partition(".")[2]: each for each in results["answers"] if each["question"] == "failure"}


def groups(results, kind):
    return {(each["file"], each["line"]): each["cases"] for each in results["groups"] if each["kind"] == kind}


@pytest.fixture(scope="module")
def suite(tmp_path_factory, stub, small_cache):
    folder = tmp_path_factory.mktemp("suite")
    variables = {"TORCHMATRIX_CACHE": str(small_cache), "COLUMNS": "200"}
    command = in_project(Command(folder, os.environ | variables, str(stub)))
    command.write("pytest.ini", "[pytest]\naddopts = -x")
    command.write("tests/conftest.py", CONFTEST)
    command.write("tests/test_all.py", TESTS)
    command.write("tests/test_ignored.py", "def test_left_out(): ...")
    lacking = "import library\nif library.IS_NEW: from os import removed\ndef test_one(): ...\ndef test_two(): ..."
    command.write("tests/deeper/test_import.py", lacking)
    command.write("tests/test_never.py", "import nowhere\ndef test_unknown(): ...")
    command.results = command.run("tests", status=3)
    return command


def test_tests_that_fail_at_one_line_are_one_finding(suite):
    found = groups(suite.results, "fails")
    assert {place: len(cases) for place, cases in found.items()} == {
        ("library.py", 6): 40,
        ("tests/deeper/test_import.py", 2): 2,
        ("tests/test_all.py", 23): 1,
    }
    tries = sorted(
        each["evidence"]["processes"] for each in runs(suite.results).values() if "verbose" in each["summary"]
    )
    assert tries == [2] * 38 + [6] * 2
    assert "SIGSEGV" in runs(suite.results)["test_crashes"]["summary"]
    assert suite.output.count("TypeError: unexpected keyword argument") == 1
    assert "40 tests fail in" in suite.output
    assert "40 tests fail in" in (suite.folder / "run/report.html").read_text()


def test_each_test_has_its_own_answer_and_none_is_timed(suite):
    found = {
        name: (each["status"], each["is_worse"], bool(each["blocks"])) for name, each in runs(suite.results).items()
    }
    assert found["test_passes"] == found["test_warns_in_its_place"] == ("same", False, False)
    assert found["Old.test_subtests"] == found["TestClass.test_fixture"] == ("changed", True, False)
    assert found["test_mended"] == ("changed", False, False)
    assert found["test_broken"] == ("unchecked", False, True)
    for name in ("test_expected", "test_skipped_now", "test_new", "test_gone", "test_left_out"):
        assert found[name] == ("unchecked", False, False), name
    assert {each["question"] for each in suite.results["answers"]} == {"failure"}
    assert suite.results["comparisons"] == suite.rounds() == []
    assert groups(suite.results, "fails in both")["tests/test_never.py", 1] == ["test_never"]
    assert {each["cause"]: each["cases"] for each in suite.results["groups"] if each["kind"] == "not run"} == {
        "not there": ["test_all.test_skipped_now"],
        "pytest does not collect it": ["test_all.test_gone", "test_ignored.test_left_out"],
    }


def test_only_warnings_that_nothing_catches_and_the_baseline_never_gives_are_new(suite):
    assert groups(suite.results, "warning") == {
        ("library.py", 10): ["test_all.test_warns[0]", "test_all.test_warns[1]"]
    }
    assert runs(suite.results)["test_warns[1]"]["trips"] == ["warning"]
    assert suite.output.count("will be removed") == 1


def test_chance_is_told_from_a_change(suite):
    """With one seed, each of these passes in one column and fails in the other."""
    lucky = [each for name, each in runs(suite.results).items() if name.startswith("test_luck")]
    assert [each["status"] for each in lucky] == ["unchecked"] * 12
    assert [len(cases) for cases in groups(suite.results, "chance").values()] == [12]


def test_junit_has_each_test_once_in_a_column(suite):
    tests = ElementTree.fromstring(suite("report", "run", "--format", "junit")).iter("testcase")
    found = [(each.get("name"), [child.tag for child in each if child.tag != "system-out"]) for each in tests]
    assert len(found) == len(dict(found)) == len(suite.results["cases"])
    assert dict(found)["test_all.test_schedule[3]"] == ["failure"]
    assert dict(found)["test_all.test_passes"] == dict(found)["test_all.test_mended"] == []
    assert dict(found)["test_all.test_luck[0]"] == dict(found)["test_all.test_expected"] == ["skipped"]
    assert dict(found)["test_all.test_broken"] == ["error"]


def test_a_suite_that_is_no_worse_passes_the_gate_for_what_was_asked(command):
    source = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): ...\n"
    in_project(command).write("test_a.py", source + "if __name__ == '__main__': unittest.main()")
    command.write("conftest.py", "import pytest\n@pytest.fixture\ndef maker(): return lambda: 1")
    assert runs(command.run(".", "--fail-on", "failure"))["T.test_a"]["status"] == "same"
    assert "NOT CHECKED" not in command.output
    assert gate(load_findings(command.folder / "run"), ["slower"]).doubts


@pytest.mark.slow
def test_a_hang_an_exit_and_a_failure_that_needs_the_tests_before_it(command):
    in_project(command).write("test_order.py", ORDER)
    found = runs(command.run("test_order.py", "--timeout", "5", status=3))
    assert {name for name, each in found.items() if each["is_worse"]} == {"test_after_it", "test_hangs", "test_exits"}
    assert "depends on the tests before it" in found["test_after_it"]["summary"]
    assert "times out" in found["test_hangs"]["summary"]
    assert found["test_last"]["status"] == "same"
    assert not command.survivors()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "fault", "broken"),
    [
        ("tests/conftest.py", "library.schedule()", {"test_a", "test_b"}),
        ("tests/inner/conftest.py", "library.schedule()", {"test_b"}),
        ("tests/inner/conftest.py", "library.IS_NEW and os.abort()", {"test_b"}),
        ("tests/test_a.py", "library.IS_NEW and os.abort()\ndef test_a(): ...", {"test_a"}),
    ],
)
def test_what_cannot_be_collected_fails_only_the_tests_in_it(command, file, fault, broken):
    in_project(command).write("tests/test_a.py", "def test_a(): ...")
    command.write("tests/inner/test_b.py", "def test_b(): ...")
    command.write(file, f"import os, library\n{fault}")
    found = {name: each["status"] for name, each in runs(command.run("tests", status=3)).items()}
    assert found == {name: "changed" if name in broken else "same" for name in ("test_a", "test_b")}


@pytest.mark.slow
def test_a_test_that_fails_in_the_baseline_too_fails_only_a_gate(command):
    in_project(command).write("test_a.py", "def test_a(): ...\ndef test_b(): assert False")
    command.run("test_a.py")
    assert "fails in both" in gate(load_findings(command.folder / "run"), ["failure"]).doubts[0]


@pytest.mark.slow
def test_a_suites_own_seed_is_left_alone(command):
    source = "import random\nrandom.seed(1)\ndef test_a(): assert random.random() == random.Random(1).random()"
    in_project(command).write("test_a.py", source)
    assert runs(command.run("test_a.py"))["test_a"]["status"] == "same"


@pytest.mark.slow
def test_only_benchmarks_are_timed_unless_time_is_asked_for(command):
    in_project(command).write("test_mixed.py", MIXED)
    assert totals(command.run("test_mixed.py", "--fail-on", "slower", status=1)) == {"test_mixed.test_timed": "slower"}
    both = dict.fromkeys(["test_mixed.test_timed", "test_mixed.test_plain"], "slower")
    assert totals(command.run("test_mixed.py", "--only", "time", out="asked")) == both


@pytest.mark.slow
def test_a_resumed_run_runs_no_test_twice(command):
    source = "import pytest, time\n@pytest.mark.parametrize('n', range(8))\ndef test_a(n): time.sleep(0.5)"
    in_project(command).write("test_a.py", source)
    results = command.until(lambda _: False, *command.arguments("test_a.py"), budget_s=4)
    assert [each["status"] for each in results["answers"]] == ["same"] * 8
    assert len(command.records("checked")) == 16

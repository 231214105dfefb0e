"""pytest's and asv's rules, as projects use them."""

import pytest

from fakes.command import cells
from fakes.projects import totals, with_pytest
from torchmatrix.config.settings import Settings
from torchmatrix.targets.selection import Targets

SETTINGS = """
    [pytest]
    addopts = -m "not benchmark and not slow" --cov mine --cov-report=xml -n auto --ff --strict-config --strict-markers
    python_files = speed*.py
    python_functions = bench_* test_*
    faulthandler_timeout = 60
    timeout = 1
    markers = slow
"""
TESTS = """
    import os, sys, pytest, torch
    pytestmark = pytest.mark.benchmark(group="all")
    COST = 0.002 * (3 if os.environ["SIDE"] == "b" else 1)

    @pytest.mark.parametrize("size", [2])
    def bench_described(benchmark, size, cache):
        benchmark(torch.spin, COST)
        assert sys.gettrace() is None
        assert (benchmark.name, benchmark.params, benchmark.group) == ("bench_described[2]", {"size": 2}, "all")
        assert benchmark.stats["max"] >= benchmark.stats.stats.mean > 0

    def test_once(benchmark):
        left = [10 * COST]
        benchmark.pedantic(lambda: torch.spin(left.pop()), rounds=1, iterations=1)
        assert benchmark.stats["rounds"] == 1

    @pytest.mark.parametrize("holds", [pytest.param(x, marks=pytest.mark.xfail(x, reason="")) for x in (True, False)])
    def test_expected(benchmark, holds):
        raise ValueError("broken")
"""
ASYNC = """
    import os, pytest, torch

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    @pytest.mark.anyio
    @pytest.mark.benchmark
    async def test_awaits():
        torch.spin(0.004 * (3 if os.environ["SIDE"] == "b" else 1))

    @pytest.mark.slow
    def test_long(benchmark): ...

    def test_unit(): ...
"""
SUITE = """
    import importlib.util, os, torch

    class Sorts:
        def setup(self):
            assert importlib.util.find_spec("checkout") is None
            self.is_sorted = False

        def time_in_place(self):
            torch.spin(0.001 if self.is_sorted or os.environ["SIDE"] == "a" else 0.003)
            self.is_sorted = True

    class Absent:
        params = ([], [1])

        def time_nothing(self, device, size): ...
"""


@pytest.mark.slow
def test_a_projects_own_pytest_settings(command):
    with_pytest(command, "anyio.pytest_plugin", "pytest_timeout", "pytest_cov.plugin")
    command.write("pytest.ini", SETTINGS)
    command.write("tests/a/speed.py", TESTS)
    command.write("tests/b/speed.py", ASYNC)
    results = command.run("tests", status=3)
    names = ("a.speed.bench_described[2]", "a.speed.test_once", "b.speed.test_awaits")
    assert totals(results) == dict.fromkeys(names, "slower")
    ended = {name: (cell["status"], cell["message"]) for name, cell in cells(results).items() if cell["message"]}
    assert ended == {
        "speed.test_expected[True]": ("skipped", "it is expected to fail"),
        "speed.test_expected[False]": ("failed", "ValueError: broken"),
    }
    assert "deselect them: tests/b/speed.py::test_long" in command.output
    command.write("pytest.ini", "[pytest]\naddopts = --reruns=2\npython_files = speed.py")
    assert "does not know --reruns=2" in command(*command.arguments("tests", out="again"), status=3)


@pytest.mark.parametrize(
    ("name", "settings", "source"),
    [
        ("pyproject.toml", "[tool.pytest.ini_options]\npython_functions = ['bench']", "def bench_a(benchmark): ..."),
        ("setup.cfg", "[tool:pytest]\npython_functions = *_speed", "def a_speed(benchmark): ..."),
        ("tox.ini", "", "async def test_a(benchmark): ..."),
    ],
)
def test_a_file_is_known_for_one_of_tests_by_the_projects_rules(tmp_path, name, settings, source):
    (tmp_path / name).write_text(settings)
    (tmp_path / "speed.py").write_text(source)
    assert "pytest" in Targets(Settings(targets=(str(tmp_path / "speed.py"),))).needs


def test_asv_sets_up_before_every_call_and_imports_only_the_suite(command):
    command.write("asv.conf.json", "{}")
    command.write("checkout.py", "")
    command.write("benchmarks/__init__.py", "")
    command.write("benchmarks/suite.py", SUITE)
    assert totals(command.run("asv.conf.json")) == {"suite.Sorts.time_in_place": "slower"}
    assert "params is empty: suite.Absent.time_nothing" in command.output

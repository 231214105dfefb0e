"""A plugin of pytest's that collects tests, runs at most one, and raises what ended it."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from typing import Any, Callable, Generator

from torchmatrix.worker import patches
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process.errors import Misuse, Skip
from torchmatrix.worker.pytest_plugin import options
from torchmatrix.worker.pytest_plugin.fixture import Benchmark

FIXTURE = "benchmark"
Wrapper = Generator[None, Any, None]


class Session:
    def __init__(self, time: Callable[[Any], None], bench: Bench | None, wanted: str = "") -> None:
        self._time, self._bench, self._wanted = time, bench, wanted
        self._raised: list[BaseException] = []
        self._collected: list[Any] = []
        self.selected: list[Any] = []  # by the project's own options, or the wanted one
        self.deselected: list[Any] = []
        self.skipped_files: list[str] = []

    def run(self, target: str, *more: str) -> None:
        import pytest

        # Only a wrapper comes before the hooks with which coverage and xdist start.
        for hook in filter(inspect.isgeneratorfunction, vars(Session).values()):
            pytest.hookimpl(hookwrapper=True, tryfirst=True)(hook)
        sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
        status = pytest.main([*options.ours(), *more, target], plugins=[self])
        for error in self._raised[:1]:
            raise error.__cause__ if isinstance(error, pytest.Collector.CollectError) and error.__cause__ else error
        if self._wanted and self.skipped_files:
            raise Skip(self.skipped_files[0])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise Misuse(
                f"pytest could not run {os.path.basename(target)} ({pytest.ExitCode(status).name}); see the log"
            )

    def pytest_cmdline_parse(self) -> Wrapper:
        outcome = yield
        if outcome.excinfo and "unrecognized arguments" in (said := str(outcome.excinfo[1])):
            unknown = said.partition("unrecognized arguments: ")[2].partition("\n")[0]
            self._raised.append(
                Misuse(f"pytest does not know {unknown}; add its plugin with --with, --extra or --group")
            )

    def pytest_load_initial_conftests(self, early_config: Any, parser: Any, args: list[str]) -> Wrapper:
        options.drop_from(args, parser, early_config)
        yield

    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        options.switch_off(config)
        yield

    def pytest_sessionstart(self, session: Any) -> None:
        import pytest

        def benchmark(_: Any, request: Any) -> Benchmark:
            assert self._bench is not None
            return Benchmark(request.node, self._time, self._bench)

        options.unregister(session.config)
        session.config.pluginmanager.register(type("Fixtures", (), {FIXTURE: pytest.fixture(benchmark)})())

    def pytest_collectstart(self, collector: Any) -> None:
        """Forget a test file of the same name from another folder, which pytest would refuse. Each runs alone."""
        earlier = sys.modules.get(collector.path.stem) if collector.path.suffix == ".py" else None
        file = getattr(earlier, "__file__", None)
        if file != str(collector.path) and any(str(item.path) == file for item in self._collected):
            del sys.modules[collector.path.stem]

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.skipped_files.append(f"{report.nodeid} ({_reason(report)})")

    def pytest_itemcollected(self, item: Any) -> None:
        if hasattr(item, "obj") and hasattr(item, "fixturenames"):
            self._collected.append(item)

    def pytest_collection_finish(self, session: Any) -> None:
        if self._wanted:
            session.items[:] = [item for item in self._collected if name_of(item) == self._wanted]
        kept = set(session.items)
        self.selected = [item for item in self._collected if item in kept]
        self.deselected = [item for item in self._collected if item not in kept]

    def pytest_runtest_call(self, item: Any) -> None:
        """Time the body of a test that does not ask for the fixture."""
        test = item.obj
        if FIXTURE in item.fixturenames:
            return
        if inspect.iscoroutinefunction(test) or inspect.iscoroutinefunction(inspect.unwrap(test)):
            # Only its plugin knows its event loop.
            patches.replace_on(item, "runtest", lambda real: functools.partial(self._time, real), needed_by=())
        else:
            patches.replace_on(item, "obj", patches.around(self._time_body), needed_by=())

    def _time_body(self, test: Any, /, *arguments: Any, **named: Any) -> None:
        self._time(functools.partial(test, *arguments, **named))

    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        """Go by the outcome that pytest has settled on, which weighs the conditions of `xfail`."""
        report = (yield).get_result()
        if report.skipped:
            self._raised.append(Skip("it is expected to fail" if hasattr(report, "wasxfail") else _reason(report)))
        elif report.failed:
            self._raised.append(call.excinfo.value if call.excinfo else Misuse(str(report.longrepr)))

    def pytest_exception_interact(self, call: Any) -> None:
        self._raised.append(call.excinfo.value)


def name_of(item: Any) -> str:
    return str(item.nodeid.partition("::")[2])


def _reason(report: Any) -> str:
    said = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
    return said.partition("Skipped: ")[2] or "pytest skips it"

"""A plugin of pytest's that collects tests, times at most one, and raises what ended it."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Callable

from torchmatrix.worker import patches
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process.errors import Misuse, Skip
from torchmatrix.worker.pytest_plugin.fixture import Benchmark
from torchmatrix.worker.pytest_plugin.plugin import Plugin, Wrapper, name_of, reason_of

FIXTURE = "benchmark"


class Session(Plugin):
    def __init__(self, time: Callable[[Any], None], bench: Bench | None, wanted: str = "") -> None:
        super().__init__()
        self._time, self._bench, self._wanted = time, bench, wanted
        self._raised: list[BaseException] = []
        self.selected: list[Any] = []  # by the project's own options, or the wanted one
        self.deselected: list[Any] = []
        self.skipped_files: list[str] = []

    def run(self, target: str, *more: str) -> None:
        """A listing goes on past what cannot be collected, if anything else can."""
        import pytest

        status = self.main(target, *more)
        if self.broken and self.collected and not self._wanted:
            return
        for error in filter(None, [self.refusal, *(error for _, error in self.broken), *self._raised]):
            raise error
        if self._wanted and self.skipped_files:
            raise Skip(self.skipped_files[0])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise Misuse(
                f"pytest could not run {os.path.basename(target)} ({pytest.ExitCode(status).name}); see the log"
            )

    def pytest_sessionstart(self, session: Any) -> None:
        import pytest

        def benchmark(_: Any, request: Any) -> Benchmark:
            assert self._bench is not None
            return Benchmark(request.node, self._time, self._bench)

        super().pytest_sessionstart(session)
        session.config.pluginmanager.register(type("Fixtures", (), {FIXTURE: pytest.fixture(benchmark)})())

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.skipped_files.append(f"{report.nodeid} ({reason_of(report)})")

    def pytest_collection_finish(self, session: Any) -> None:
        if self._wanted:
            session.items[:] = [item for item in self.collected if name_of(item) == self._wanted]
        kept = set(session.items)
        self.selected = [item for item in self.collected if item in kept]
        self.deselected = [item for item in self.collected if item not in kept]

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
            self._raised.append(Skip(reason_of(report)))
        elif report.failed:
            self._raised.append(call.excinfo.value if call.excinfo else Misuse(str(report.longrepr)))

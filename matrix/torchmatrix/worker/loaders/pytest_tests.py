"""Runs one test under real pytest, with our clock in place of the `benchmark` fixture's."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from typing import Any, Callable, TypeVar

from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process.errors import Misuse, Skip

T = TypeVar("T")
_FIXTURE = "benchmark"
_OPTIONS = ("-q", "-s", "-p", "no:cacheprovider", "-p", "no:faulthandler", "--tb=short")
# A project's `addopts` may ask for coverage, which would slow the test, or for xdist, which would move it elsewhere.
_SWITCHED_OFF = {"no_cov": True, "cov_source": [], "numprocesses": 0, "dist": "no"}


def list_cases(task: Task) -> list[ListedCase]:
    """Return the tests that use the fixture, or all tests if none does."""
    session = _Session(lambda call: None, None)
    session.run(task["typed"], "--collect-only")
    chosen = [item for item in session.items if _FIXTURE in item.fixturenames] or session.items
    return [
        ListedCase(
            id=f"{item.path.stem}.{_name(item).replace('::', '.', _name(item).partition('[')[0].count('::'))}",
            function=_name(item),
            file=str(item.path),
            doc=inspect.getdoc(item.obj) or "",
            source=_source(item.obj),
        )
        for item in chosen
    ]


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    results: list[T] = []
    session = _Session(lambda call: results.append(body(call)), bench, task["function"])
    session.run(task["file"])
    if not session.items:
        raise Misuse(f"pytest collects no {task['function']} in this column")
    if not results:
        raise Skip("the test never calls its benchmark fixture")
    return results[0]


class _Benchmark:
    """What a test gets as `benchmark`. Rounds and iterations are ours to choose, so those options are passed over."""

    disabled, enabled, group, name, stats = False, True, None, None, None

    def __init__(self, time: Callable[[Any], None], bench: Bench) -> None:
        self._time, self._bench, self._is_used = time, bench, False
        self.extra_info: dict[str, Any] = {}

    def __call__(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        return self.pedantic(function, arguments, options)

    def pedantic(
        self,
        target: Any,
        args: Any = (),
        kwargs: Any = None,
        setup: Any = None,
        teardown: Any = None,
        *_: Any,
        **__: Any,
    ) -> Any:
        if self._is_used:
            raise Misuse("the benchmark fixture can be used only once in a test")
        self._is_used = True
        given = [args, kwargs or {}]
        results: list[Any] = []

        def call() -> Any:
            results[:] = [target(*given[0], **given[1])]
            return results[0]

        def reset() -> None:
            if teardown and results:
                teardown(*given[0], **given[1])
            given[:] = (setup and setup()) or given

        if setup or teardown:
            self._bench.before_each(reset)
        self._time(call)
        if teardown:
            teardown(*given[0], **given[1])
        return results[0]


class _Session:
    """A plugin of pytest's that runs one test, and raises what ended it."""

    def __init__(self, time: Callable[[Any], None], bench: Bench | None, wanted: str = "") -> None:
        self._time, self._bench, self._wanted = time, bench, wanted
        self._raised: list[BaseException] = []
        self.items: list[Any] = []

    def run(self, target: str, *options: str) -> None:
        import pytest

        for hook in (_Session.pytest_load_initial_conftests, _Session.pytest_cmdline_main):
            pytest.hookimpl(tryfirst=True)(hook)
        sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
        status = pytest.main(
            [
                *_OPTIONS,
                *options,
                os.path.abspath(target.partition("::")[0]) + "".join(target.partition("::")[1:]),
            ],
            plugins=[self],
        )
        for error in self._raised[:1]:
            if isinstance(error, (pytest.skip.Exception, pytest.xfail.Exception)) or type(error).__name__ == "SkipTest":
                raise Skip(str(error) or "pytest skips it")
            raise error.__cause__ if isinstance(error, pytest.Collector.CollectError) and error.__cause__ else error
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise Misuse(
                f"pytest could not run {os.path.basename(target)} ({pytest.ExitCode(status).name}); see the log"
            )

    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        vars(early_config.known_args_namespace).update(_SWITCHED_OFF)

    def pytest_cmdline_main(self, config: Any) -> None:
        vars(config.option).update(_SWITCHED_OFF, benchmark_storage=f"file://{os.environ[SCRATCH]}")

    def pytest_sessionstart(self, session: Any) -> None:
        """Replace pytest-benchmark, which has read its options by now."""
        import pytest

        for plugin in session.config.pluginmanager.get_plugins():
            if getattr(plugin, "__name__", type(plugin).__module__).startswith("pytest_benchmark"):
                session.config.pluginmanager.unregister(plugin)

        def benchmark(_: Any) -> _Benchmark:
            assert self._bench is not None
            return _Benchmark(self._time, self._bench)

        session.config.pluginmanager.register(type("Fixtures", (), {_FIXTURE: pytest.fixture(benchmark)})())
        session.config.addinivalue_line("markers", f"{_FIXTURE}: options of pytest-benchmark")

    def pytest_collection_finish(self, session: Any) -> None:
        tests = [item for item in session.items if hasattr(item, "obj") and hasattr(item, "fixturenames")]
        self.items = session.items[:] = [item for item in tests if self._wanted in ("", _name(item))]

    def pytest_runtest_call(self, item: Any) -> None:
        """Time the body of a test that does not ask for the fixture."""
        test = item.obj
        if _FIXTURE not in item.fixturenames:
            item.obj = functools.wraps(test)(
                lambda *arguments, **options: self._time(functools.partial(test, *arguments, **options))
            )

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        if call.excinfo:
            is_expected = item.get_closest_marker("xfail") and call.when == "call"
            self._raised.append(Skip("it is expected to fail") if is_expected else call.excinfo.value)

    def pytest_exception_interact(self, call: Any) -> None:
        self._raised.append(call.excinfo.value)


def _name(item: Any) -> str:
    return str(item.nodeid.partition("::")[2])


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""

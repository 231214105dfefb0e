"""What a test gets as `benchmark`."""

from __future__ import annotations

from time import perf_counter
from typing import Any, Callable

from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process.errors import Misuse

_ROUNDS_FOR_STATS = 5  # pytest-benchmark's fewest


class Benchmark:
    """Rounds and iterations are ours to choose, unless the test says that its target is called only once."""

    disabled, enabled, has_error, skipped, cprofile_stats = False, True, False, False, None

    def __init__(self, node: Any, time: Callable[[Any], None], bench: Bench) -> None:
        self._time, self._bench = time, bench
        self._times_s: Callable[[], list[float]] | None = None
        self._stats: Any = None
        self._is_used = False
        given, mark = getattr(node, "callspec", None), node.get_closest_marker("benchmark")
        self.name, self.fullname, self.group = node.name, node.nodeid, mark.kwargs.get("group") if mark else None
        self.param, self.params = getattr(given, "id", None), getattr(given, "params", None)
        self.extra_info: dict[str, Any] = {}

    @property
    def stats(self) -> Any:
        """pytest-benchmark's own figures. They cost a few more calls, so they are made only for a test that asks."""
        if self._stats is None and self._times_s:
            from pytest_benchmark.stats import Metadata

            self._stats = Metadata(self, iterations=1, options={})
            for seconds in self._times_s():
                self._stats.update(seconds)
        return self._stats

    def __call__(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        return self.pedantic(function, arguments, options, rounds=_ROUNDS_FOR_STATS)

    def pedantic(
        self,
        target: Any,
        args: Any = (),
        kwargs: Any = None,
        setup: Any = None,
        teardown: Any = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        if self._is_used:
            raise Misuse("the benchmark fixture can be used only once in a test")
        self._is_used = True
        given = [args, kwargs or {}]
        results: list[Any] = []
        pending: list[bool] = []  # holds something from a set-up to its teardown

        def call() -> Any:
            results[:] = [target(*given[0], **given[1])]
            return results[0]

        def tear_down() -> None:
            if teardown and pending:
                teardown(*given[0], **given[1])
            pending.clear()

        def reset() -> None:
            tear_down()
            given[:] = (setup and setup()) or given
            pending.append(True)

        def timed() -> float:
            began = perf_counter()
            call()
            return perf_counter() - began

        def repeated() -> list[float]:
            times_s = []
            for _ in range(min(rounds, _ROUNDS_FOR_STATS)):
                reset()
                times_s.append(timed())
            tear_down()
            return times_s

        def once() -> Any:
            only_s.append(timed())
            return results[0]

        if setup or teardown:
            self._bench.before_each(reset)
        only_s: list[float] = []
        is_once = (rounds, warmup_rounds, iterations) == (1, 0, 1)
        self._time(iter([once]) if is_once else call)  # a step of a sequence is never repeated in its process
        tear_down()
        self._times_s = only_s.copy if is_once else repeated
        return results[0]

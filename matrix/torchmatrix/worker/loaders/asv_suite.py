"""Has asv's own runner find and set up the benchmarks of a suite.

The task's arguments are the suite's folder, and the one from which `asv_runner` is imported.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import os
import sys
from functools import partial
from typing import Any, Callable, TypeVar

from torchmatrix.case import declare, expand
from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.worker import patches
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse, Skip

T = TypeVar("T")
_TAKEN = ("TimeBenchmark", "PeakMemBenchmark")


def list_cases(task: Task) -> list[ListedCase]:
    suite = _prepare(task)
    from asv_runner.discovery import disc_benchmarks

    found = list(disc_benchmarks(suite))
    timed = [each for each in found if type(each).__name__ in _TAKEN]
    cases = [
        ListedCase(
            id=case_id,
            function=each.name,
            position=position,
            file=str(each._attr_sources[-1].__file__),
            doc=inspect.getdoc(each.func) or "",
            source=each.code,
        )
        for each in timed
        for position, case_id in enumerate(_ids(each))
    ]
    passed_over = {
        "they time no call in this process": [each.name for each in found if type(each).__name__ not in _TAKEN],
        "an axis of their params is empty": [each.name for each in timed if not all(each.params)],
    }
    for case in cases[:1]:
        case["notes"] = [f"Passed over, as {why}: {', '.join(names)}." for why, names in passed_over.items() if names]
    return cases


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    benchmark = _named(_prepare(task), task["function"])
    from asv_runner.benchmarks.mark import SkipNotImplemented

    if benchmark is None or task["case"] not in (ids := _ids(benchmark)):
        raise Misuse("the suite has no such benchmark or parameters in this column")
    os.chdir(bench.scratch)  # where `setup_cache` leaves its files
    benchmark.set_param_idx(ids.index(task["case"]))
    patches.replace_on(benchmark, "run", lambda _: lambda *given: body(partial(benchmark.func, *given)), needed_by=())
    try:
        benchmark.set_cache(benchmark.do_setup_cache())
    except NotImplementedError as error:
        raise Skip(str(error) or "its setup_cache raises NotImplementedError") from None
    if benchmark.do_setup():
        raise Skip("the suite skips it, by skip_params or by NotImplementedError in its set-up")
    if benchmark._setups:
        bench.before_each(benchmark.redo_setup)
    try:
        result: T = benchmark.do_run()
    except SkipNotImplemented as error:
        raise Skip(str(error) or "it raises SkipNotImplemented") from None
    finally:
        benchmark.do_teardown()
    return result


def _prepare(task: Task) -> str:
    """Make the runner and the suite importable, and nothing that lies beside either. Return the suite's folder."""
    suite, runners_folder = project.in_checkout(task["args"][0]), task["args"][1]
    if "asv_runner" not in sys.modules:
        spec = importlib.machinery.PathFinder.find_spec("asv_runner", [runners_folder])
        if spec is None or spec.loader is None:
            raise Misuse(f"asv_runner, which comes with torchmatrix, is not in {runners_folder} on this machine")
        sys.modules["asv_runner"] = runner = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(runner)
    from asv_runner.discovery import update_sys_path

    update_sys_path(suite)
    return suite


def _named(suite: str, name: str) -> Any:
    from asv_runner.discovery import disc_benchmarks, get_benchmark_from_name

    if "-" not in name:  # which it would take for the start of a number
        try:
            return get_benchmark_from_name(suite, name)
        except ValueError:
            pass
    return next((each for each in disc_benchmarks(suite) if each.name == name), None)


def _ids(benchmark: Any) -> list[str]:
    """Return an id for each combination of its parameters, in asv's order."""
    if not all(benchmark.params):
        return []
    stem, _, function = benchmark.name.rpartition(".")
    cases = expand(stem, function, declare(params=dict(zip(benchmark.param_names, benchmark._params))))
    return [case_id.lstrip(".") for case_id, _ in cases]

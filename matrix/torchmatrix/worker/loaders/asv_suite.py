"""Finds and sets up the benchmarks of an asv suite, by asv's rules. The task's one argument is the suite's folder."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import os
import pkgutil
import re
import sys
from functools import partial
from types import ModuleType
from typing import Any, Callable, Iterator, NamedTuple, TypeVar

from torchmatrix.case import declare, expand
from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process.errors import Misuse, Skip

T = TypeVar("T")
_TAKEN = re.compile(r"(time_|peakmem_|(Time|PeakMem)[A-Z_]).+")
_PASSED_OVER = re.compile(r"(mem_|track_|timeraw_|(Mem|Track|Timeraw)[A-Z_]).+")


class _Benchmark(NamedTuple):
    name: str
    module: ModuleType
    owner: Any  # its class, if it has one
    attribute: str

    def holders(self) -> list[Any]:
        """Return where its settings are looked for: its function, a new object of its class, and its module."""
        instance = [self.owner()] if self.owner else []
        return [getattr(next(iter(instance), self.module), self.attribute), *instance, self.module]


def list_cases(task: Task) -> list[ListedCase]:
    found = [each for module in _modules(_import(task["args"][0], "")) for each in _benchmarks(module)]
    passed_over = [each.name for each in found if not _TAKEN.match(each.name.rpartition(".")[2])]
    cases = [
        ListedCase(
            id=case_id,
            function=f"{each.module.__name__.partition('.')[2]}:{each.name}",
            position=position,
            file=str(each.module.__file__),
            doc=inspect.getdoc(each.holders()[0]) or "",
            source=inspect.getsource(each.holders()[0]),
        )
        for each in found
        if each.name not in passed_over
        for position, (case_id, _) in enumerate(_combinations(each.name, each.holders()))
    ]
    if passed_over and cases:
        cases[0]["notes"] = [f"Passed over, as they time no call in this process: {', '.join(passed_over)}."]
    return cases


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    module, _, name = task["function"].partition(":")
    benchmark = next((each for each in _benchmarks(_import(task["args"][0], module)) if each.name == name), None)
    holders = benchmark.holders() if benchmark else []
    values = dict(_combinations(name, holders)).get(task["case"])
    if benchmark is None or values is None:
        raise Misuse("the suite has no such benchmark or parameters in this column")
    if getattr(holders[0], "skip_benchmark", False) or values in _first(holders, "skip_params", ()):
        raise Skip("the suite skips it")
    os.chdir(bench.scratch)  # where `setup_cache` leaves its files
    setups, teardowns = _all(holders, "setup")[::-1], _all(holders, "teardown")
    with _skipping():
        cache = _cache(holders, setups)
        arguments = values if cache is None else (cache, *values)
        _call(setups, arguments)
    if _first(holders, "number", 0) == 1:  # the usual way to ask for a new set-up before every call
        bench.before_each(partial(_call, [*teardowns, *setups], arguments))
    try:
        with _skipping(only="SkipNotImplemented"):
            return body(partial(holders[0], *arguments))
    finally:
        _call(teardowns, arguments)


@contextlib.contextmanager
def _skipping(only: str = "") -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        if only not in ("", type(error).__name__):
            raise
        raise Skip(str(error) or "its set-up raises NotImplementedError") from None


def _cache(holders: list[Any], setups: list[Any]) -> Any:
    make = _first(holders, "setup_cache", None)
    if make is None:
        return None
    _call([each for each in setups if not inspect.ismethod(each) and _takes_nothing(each)], ())
    return make()


def _takes_nothing(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return all(
        each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters
    )


def _call(functions: list[Any], arguments: tuple[Any, ...]) -> None:
    for function in functions:
        function(*arguments)


def _import(folder: str, module: str) -> ModuleType:
    sys.path.insert(0, os.path.dirname(folder))
    return importlib.import_module(".".join(filter(None, [os.path.basename(folder), module])))


def _modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{module.__name__}."):
        yield from _modules(importlib.import_module(found.name))


def _benchmarks(module: ModuleType) -> Iterator[_Benchmark]:
    for name, value in list(vars(module).items()):
        is_class = inspect.isclass(value) and not inspect.isabstract(value)
        members = inspect.getmembers(value) if is_class and not name.startswith("_") else [(name, value)]
        for attribute, function in members:
            if not (inspect.isfunction(function) or (is_class and inspect.ismethod(function))):
                continue
            words = [*module.__name__.split(".")[1:], *([value.__name__] if is_class else []), attribute]
            whole = getattr(function, "benchmark_name", ".".join(words))
            if _TAKEN.match(last := whole.rpartition(".")[2]) or _PASSED_OVER.match(last):
                yield _Benchmark(whole, module, value if is_class else None, attribute)


def _combinations(name: str, holders: list[Any]) -> list[tuple[str, tuple[Any, ...]]]:
    axes = list(_first(holders, "params", []))
    axes = [axes] if axes and not isinstance(axes[0], (list, tuple)) else axes
    names = itertools.chain(_first(holders, "param_names", []), (f"param{n}" for n in itertools.count(1)))
    stem, _, function = name.rpartition(".")
    cases = expand(stem, function, declare(params=dict(zip(names, axes))))
    return [(case_id.lstrip("."), tuple(arguments.values())) for case_id, arguments in cases]


def _first(holders: list[Any], name: str, default: Any) -> Any:
    return next((value for each in holders if (value := getattr(each, name, None)) is not None), default)


def _all(holders: list[Any], name: str) -> list[Any]:
    """Return each holder's function of this name, in any letter case, as with unittest's `setUp`."""
    return [getattr(each, found) for each in holders for found in dir(each) if found.lower() == name]

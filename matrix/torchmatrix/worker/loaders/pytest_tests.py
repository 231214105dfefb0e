"""Lists a target's tests under real pytest, and times one of them."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Callable, TypeVar

from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.portable.names import TEST
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse, Skip
from torchmatrix.worker.pytest_plugin.plugin import name_of, shared
from torchmatrix.worker.pytest_plugin.seeds import Seeds
from torchmatrix.worker.pytest_plugin.session import FIXTURE, Session

T = TypeVar("T")
_MOST_NAMED = 10


def list_cases(task: Task) -> list[ListedCase]:
    """Return the benchmarks, the ordinary tests, and a case for each file that cannot be collected."""
    path, *inside = task["typed"].partition("::")
    session = Session(lambda call: None, None)
    Seeds()  # parameters may be drawn
    target = project.in_checkout(os.path.abspath(os.path.expanduser(path))) + "".join(inside)
    session.run(target, "--collect-only", "-qq", "--maxfail=0")
    chosen, left_out = _chosen(session)
    cases = [
        ListedCase(
            id=f"{item.path.stem}.{name_of(item).replace('::', '.', name_of(item).partition('[')[0].count('::'))}",
            function=name_of(item),
            file=str(item.path),
            doc=(inspect.getdoc(item.obj) or "") if item.obj else "",
            source=_source(getattr(item.obj, "__func__", item.obj)),
            kind="steady" if _is_benchmark(item) else TEST,
            tags=[FIXTURE] * _is_benchmark(item),
        )
        for item in chosen
    ]
    broken = dict.fromkeys(node.path / "conftest.py" if node.path.is_dir() else node.path for node, _ in session.broken)
    cases += [ListedCase(id=file.stem, function="", file=str(file), kind=TEST) for file in broken if file.is_file()]
    passed_over = {
        "the project's options deselect them": [item.nodeid for item in left_out],
        "pytest skips these files": session.skipped_files,
    }
    if not cases and session.skipped_files:
        raise Misuse(f"pytest skips {_listed(session.skipped_files)}")
    for case in cases[:1]:
        case["notes"] = [f"Passed over, as {why}: {_listed(names)}." for why, names in passed_over.items() if names]
    return cases


def run(task: Task, bench: Bench, body: Callable[[Any], T]) -> T:
    results: list[T] = []
    session = Session(lambda call: results.append(body(call)), bench, task["function"])
    session.run(shared(task["file"]))
    if not session.selected:
        raise Misuse(f"pytest collects no {task['function']} in this column")
    if not results:
        raise Skip("the test never calls its benchmark fixture")
    return results[0]


def _chosen(session: Session) -> tuple[list[Any], list[Any]]:
    """Return the tests to run, and those that are left out.

    A project deselects its benchmarks so that its other tests are quick, which is no reason to leave them out here.
    """
    selected, deselected = (list(filter(_is_benchmark, items)) for items in (session.selected, session.deselected))
    back = list(filter(_is_deselected_as_benchmark, deselected)) or ([] if selected else deselected)
    chosen = [*session.selected, *back] or session.deselected
    kept = set(chosen)
    return chosen, [item for item in session.deselected if item not in kept]


def _is_benchmark(item: Any) -> bool:
    return FIXTURE in item.fixturenames or item.get_closest_marker(FIXTURE) is not None


def _is_deselected_as_benchmark(item: Any) -> bool:
    return FIXTURE in item.config.getoption("markexpr") and item.get_closest_marker(FIXTURE) is not None


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


@functools.lru_cache(maxsize=None)
def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""

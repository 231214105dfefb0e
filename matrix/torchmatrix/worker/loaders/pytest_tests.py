"""Lists a target's benchmarks under real pytest, and runs one of them."""

from __future__ import annotations

import inspect
import os
from typing import Any, Callable, TypeVar

from torchmatrix.portable.messages import ListedCase, Task
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process import project
from torchmatrix.worker.process.errors import Misuse, Skip
from torchmatrix.worker.pytest_plugin.session import FIXTURE, Session, name_of

T = TypeVar("T")
_MOST_NAMED = 10


def list_cases(task: Task) -> list[ListedCase]:
    """Return the benchmarks, or all tests if there is none."""
    path, *inside = task["typed"].partition("::")
    session = Session(lambda call: None, None)
    session.run(project.in_checkout(os.path.abspath(os.path.expanduser(path))) + "".join(inside), "--collect-only")
    chosen, left_out = _chosen(session)
    cases = [
        ListedCase(
            id=f"{item.path.stem}.{name_of(item).replace('::', '.', name_of(item).partition('[')[0].count('::'))}",
            function=name_of(item),
            file=str(item.path),
            doc=inspect.getdoc(item.obj) or "",
            source=_source(item.obj),
        )
        for item in chosen
    ]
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
    session.run(_shared(task["file"]))
    if not session.selected:
        raise Misuse(f"pytest collects no {task['function']} in this column")
    if not results:
        raise Skip("the test never calls its benchmark fixture")
    return results[0]


def _chosen(session: Session) -> tuple[list[Any], list[Any]]:
    """Return the tests to time, and those of their kind that are left out.

    A project deselects its benchmarks so that its other tests are quick, which is no reason to time those instead.
    """
    selected, deselected = (list(filter(_is_benchmark, items)) for items in (session.selected, session.deselected))
    if not selected and not deselected:
        return (session.selected, session.deselected) if session.selected else (session.deselected, [])
    back = list(filter(_is_deselected_as_benchmark, deselected)) or ([] if selected else deselected)
    return [*selected, *back], [item for item in deselected if item not in back]


def _is_benchmark(item: Any) -> bool:
    return FIXTURE in item.fixturenames or item.get_closest_marker(FIXTURE) is not None


def _is_deselected_as_benchmark(item: Any) -> bool:
    return FIXTURE in item.config.getoption("markexpr") and item.get_closest_marker(FIXTURE) is not None


def _shared(file: str) -> str:
    """Return this column's path for a file of tests, which must be the same in all columns."""
    own, found = project.in_checkout(file), project.checkout()
    if found and own != file and os.path.relpath(own, found[0] + found[1]["top"]) not in found[1]["shared"]:
        raise Misuse(f"{file} was not recognized as a file of tests, so it is the commit's; name it as a TARGET")
    return own


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""

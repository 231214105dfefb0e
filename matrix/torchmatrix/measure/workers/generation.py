"""Starts one generation of parents, and has them fork children for tasks."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from torchmatrix.config.settings import DEFAULT_TIMEOUT_S
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.devices import Device
from torchmatrix.measure.workers.children import Children, shuffled
from torchmatrix.measure.workers.interface import Launcher, Parent, ParentLost
from torchmatrix.messages import Task
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, Environment
from torchmatrix.stats.interval import warm_up

T = TypeVar("T")
WORKER_LOG = "worker"


class ReadyColumn(NamedTuple):
    column: Column
    environment: Environment


class Conditions(NamedTuple):
    """What all of a run's workers run under."""

    launcher: Launcher
    device: Device
    timeout_s: float
    budget: Budget
    log_path: Callable[[str, str], Path]  # of a column's log with a given name


class ColumnLost(Exception):
    """A column's parent could not start, or died."""

    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


class Workers:
    """One parent for each column. Their children share a bias, so each generation has an id."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._parents: dict[str, Parent] = {}
        self._columns: dict[str, Column] = {}
        self.device = conditions.device
        self.id = uuid.uuid4().hex[:8]
        self.import_s: dict[str, float] = {}

    def start(self, ready: Iterable[ReadyColumn], time_imports: bool = False) -> None:
        """Start the parents. Imports overlap with each other unless they are timed, and never with other timing."""
        by_id = {each.column.id: each for each in ready}
        variables = self.device.variables
        for name in shuffled(by_id):
            self._columns[name], environment = by_id[name]
            with _blaming(name):
                log = self._conditions.log_path(name, WORKER_LOG)
                self._parents[name] = self._conditions.launcher(
                    self._columns[name], environment, variables, log, time_imports
                )
                if time_imports:
                    self.import_s[name] = self._parents[name].wait_until_ready()
        warm_up()  # while this process would only wait
        for name in () if time_imports else by_id:
            with _blaming(name):
                self._parents[name].wait_until_ready()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for parent in self._parents.values():
                closing.callback(parent.close)

    @contextlib.contextmanager
    def children(self, columns: Iterable[str], task: Task, case: Case | None = None) -> Iterator[Children]:
        """Fork a child for a task in each of these columns, and end them all with the block."""
        # Metal, unlike CUDA, cannot be started in a forked child either.
        fresh = self.device.kind == "mps" or bool(case and case.fresh)
        timeout_s, budget = self._conditions.timeout_s, self._conditions.budget
        if case is None:  # our own tasks are no part of what the user limits
            timeout_s, budget = max(timeout_s, DEFAULT_TIMEOUT_S), Budget(None)
        with contextlib.ExitStack() as closing:
            children = {}
            for name in columns:
                with _blaming(name):
                    log = self._conditions.log_path(name, case.id if case else WORKER_LOG)
                    children[name] = self._parents[name].fork(log, fresh, timeout_s, budget)
                closing.callback(children[name].close)
            for child in children.values():
                closing.callback(child.kill)
            yield Children(children, {name: self._task(self._columns[name], task, case) for name in children})

    def ask_once(self, column: str, task: Task, reply_type: type[T], case: Case | None = None) -> T:
        """Have one child do a task that takes no turns. Raises CellEnded."""
        with self.children([column], task, case) as children:
            replies = children.start(reply_type)
        children.require_all()
        return replies[column]

    def _task(self, column: Column, task: Task, case: Case | None) -> Task:
        whole: Task = {"device": self.device.in_worker, "threads": column.threads, "flags": column.flags}
        if case:
            whole |= {"loader": case.loader, "case": case.id, "file": case.file, "function": case.function}
            whole |= {"typed": case.target, "args": case.args}
        return whole | task


@contextlib.contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ParentLost as lost:
        raise ColumnLost(column, str(lost)) from None

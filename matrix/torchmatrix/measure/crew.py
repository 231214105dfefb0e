"""One generation of parents, and the children that they fork for a task."""

import contextlib
import math
import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchmatrix.config.settings import Settings
from torchmatrix.measure.devices import Device
from torchmatrix.measure.turns import Turns, shuffled
from torchmatrix.measure.workers import Launcher, Parent, ParentLost
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, Environment
from torchmatrix.protocol import Message
from torchmatrix.stats.interval import warm_up
from torchmatrix.store.folder import RunFolder

WORKER_LOG = "worker"


class Seat(NamedTuple):
    column: Column
    environment: Environment


class ColumnLost(Exception):
    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


class Crew:
    def __init__(self, launcher: Launcher, folder: RunFolder, settings: Settings, device: Device) -> None:
        self._launcher, self._folder, self._settings = launcher, folder, settings
        self._parents: dict[str, Parent] = {}
        self.device = device
        self.id = uuid.uuid4().hex[:8]
        self.columns: dict[str, Column] = {}
        self.import_s: dict[str, float] = {}
        self.deadline = math.inf

    def start(self, seats: Iterable[Seat], time_imports: bool = False) -> None:
        """Imports overlap with each other unless they are timed, and never with any other timing."""
        by_id = {seat.column.id: seat for seat in seats}
        variables = self.device.variables
        for name in shuffled(by_id):
            column, environment = by_id[name]
            with _blaming(name):
                log = self._folder.log(name, WORKER_LOG)
                self._parents[name] = self._launcher(column, environment, variables, log, time_imports)
                if time_imports:
                    self.import_s[name] = self._parents[name].wait_until_ready()
        warm_up()  # while this process would only wait
        for name in () if time_imports else by_id:
            with _blaming(name):
                self._parents[name].wait_until_ready()
        self.columns = {name: seat.column for name, seat in by_id.items()}

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for parent in self._parents.values():
                closing.callback(parent.close)

    @contextlib.contextmanager
    def turns(self, columns: Iterable[str], task: Message, case: Case | None = None) -> Iterator[Turns]:
        # Metal, unlike CUDA, cannot be started in a forked child either.
        fresh = self.device.kind == "mps" or bool(case and case.fresh)
        timeout_s = self._settings.timeout_s if case else max(self._settings.timeout_s, Settings().timeout_s)
        with contextlib.ExitStack() as closing:
            children = {}
            for name in columns:
                with _blaming(name):
                    log = self._folder.log(name, case.id if case else WORKER_LOG)
                    children[name] = self._parents[name].fork(log, fresh, timeout_s, self.deadline)
                closing.callback(children[name].close)
            for child in children.values():
                closing.callback(child.kill)
            yield Turns(children, {name: self._task(self.columns[name], task, case) for name in children})

    def _task(self, column: Column, task: Message, case: Case | None) -> Message:
        common: Message = {"device": self.device.in_worker, "threads": column.threads, "flags": column.flags}
        if case:
            common |= {"case": case.id, "file": case.file, "function": case.function}
            common |= {"typed": case.target, "args": self._settings.args}
        return common | task


@contextlib.contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ParentLost as lost:
        raise ColumnLost(column, str(lost)) from None

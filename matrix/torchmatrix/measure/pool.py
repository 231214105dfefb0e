"""Holds the columns' environments and the device, and starts workers on them."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from torchmatrix.envs import Environments
from torchmatrix.errors import BuildError
from torchmatrix.measure import describing
from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.devices import disturbances, exclusive, takes_one_context
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.suites.listing import has_tests, joined
from torchmatrix.measure.workers.cores import free_memory_bytes, usable_cores
from torchmatrix.measure.workers.generation import WORKER_LOG, ColumnLost, Conditions, ReadyColumn, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Described
from torchmatrix.portable.cgroups import quota_cores
from torchmatrix.portable.messages import ListedCase, Listing, Task
from torchmatrix.privacy import scrub, scrubbed

T = TypeVar("T")

# A parent with torch imported and a child with a small case. Larger cases narrow a round by themselves.
COLUMN_BYTES = 600_000_000
_SHARE_OF_FREE_MEMORY = 0.5
# Each may have to be installed, and a file that two cannot import is most likely broken.
_COLUMNS_ASKED_TO_LIST = 2


class ColumnPool:
    def __init__(
        self,
        environments: Environments,
        conditions: Conditions,
        log: OpenLog,
        progress: Progress,
        memory_cap_bytes: int | None = None,
    ) -> None:
        self._environments, self._conditions, self._log, self._progress = environments, conditions, log, progress
        self._budget = conditions.budget
        self._cap_bytes = memory_cap_bytes or free_memory_bytes() * _SHARE_OF_FREE_MEMORY
        self.takes_one_context = takes_one_context(conditions.device)
        self._spares: list[Workers] = []
        self._described: set[str] = set()
        self._has_stopped_preloading = False
        self._lost_after: dict[str, int] = {}  # how many outcomes a column had when its parent was last lost

    def fit(self, columns: Sequence[Column]) -> bool:
        """Return whether these columns fit in memory and on the disk together."""
        return len(columns) <= max(2, self._cap_bytes // COLUMN_BYTES) and self._environments.fit(columns)

    @contextlib.contextmanager
    def holding(self, columns: Sequence[Column]) -> Iterator[dict[str, ReadyColumn]]:
        """Build and hold the environments, then take the device. The block ends early if a column is lost."""
        self._budget.check()
        with contextlib.ExitStack() as held:
            with self._budget.not_counting():
                ready = self._built(columns, held)
                held.enter_context(exclusive(self._conditions.device, self._progress.tell))
            held.callback(self._progress.pause)
            held.callback(self._close_spares)
            try:
                yield ready
                return
            except ColumnLost as error:
                lost, message = ready[error.column].column, str(error)
        self._lose(lost, message)  # only now can its environment be discarded

    @contextlib.contextmanager
    def workers(
        self, ready: Sequence[ReadyColumn], time_imports: bool = False, generations: int = 1
    ) -> Iterator[Workers]:
        """Give a new generation of parents on held columns. `generations` is how many the caller could use."""
        self._budget.check()
        for text in disturbances(self._conditions.device, own_processes=0):
            self._log.notice(text)
        with contextlib.closing(self._generation(ready, time_imports, generations)) as workers:
            for column, _ in ready:
                if column.id not in self._described:
                    self._describe(workers, column)
            workers.preload_if_wanted()
            yield workers

    def with_workers(self, columns: Sequence[Column], work: Callable[[Workers], T]) -> T | None:
        """Do work outside rounds, such as profiling. Return None if a column cannot be had or the budget is spent."""

        def all_run() -> bool:
            return not any(self._log.column_failed(column.id) for column in columns)

        with self._budget.portion():
            while all_run():
                with self.holding(columns) as ready, self.workers([*ready.values()]) as workers:
                    return work(workers) if all_run() else None
        return None

    def list_cases(self, columns: Sequence[Column], task: Task) -> list[ListedCase] | str:
        """Return a file's cases, from the first column that can import it, or else why none can.

        Ordinary tests are listed in all columns.
        """
        reason = "no environment is ready for that; name a ready one with --torch"
        found: list[list[ListedCase]] = []
        for at, column in enumerate(columns):
            if not has_tests(found[0]) if found else at >= _COLUMNS_ASKED_TO_LIST:
                break
            try:
                ask = partial(Workers.ask_once, column=column.id, task=task, reply_type=Listing)
                if (reply := self.with_workers([column], ask)) is not None:
                    found.append(reply["cases"])
                reason = self._log.columns[column.id].message if column.id in self._log.columns else "the budget ended"
            except CellEnded as ended:
                message, _ = word_failure(ended, Case(id="", file=""), column, self._conditions.device.kind)
                reason = f"{message.rstrip('.')}. Log: {self._conditions.folder.log(column.id, WORKER_LOG)}"
        return joined(found) if found else reason

    def _generation(self, ready: Sequence[ReadyColumn], time_imports: bool, wanted: int) -> Workers:
        """Return parents that are ready. With idle cores, several generations start in the time of one."""
        for used in [each for each in self._spares if each.has_played]:
            self._spares.remove(used)
            used.close()
        room = min(usable_cores(), int(self._cap_bytes // COLUMN_BYTES)) // max(1, len(ready))
        if time_imports or not (self._spares and self._spares[0].has(each.column.id for each in ready)):
            self._close_spares()
            for _ in range(1 if time_imports else max(1, min(wanted, room))):
                self._spares.append(Workers(self._conditions))
                self._spares[-1].start(ready, time_imports)
            for workers in self._spares:
                workers.wait_until_ready()
        workers = self._spares.pop(0)
        workers.spares = tuple(self._spares)
        return workers

    def _close_spares(self) -> None:
        while self._spares:
            self._spares.pop().close()

    def _built(self, columns: Sequence[Column], held: contextlib.ExitStack) -> dict[str, ReadyColumn]:
        ready = {}
        wanted = [column for column in columns if not self._log.column_failed(column.id)]
        # Ready ones first: once held, they cannot be evicted to make room for the others.
        for column in sorted(wanted, key=lambda column: not self._environments.is_ready(column)):
            log = self._conditions.folder.log(column.id, "build")
            try:
                ready[column.id] = ReadyColumn(column, held.enter_context(self._environments.use(column, log)))
            except BuildError as error:
                self._fail(column, str(error), "build")
        return ready

    def _describe(self, workers: Workers, column: Column) -> None:
        log = self._log.log_name(column.id, WORKER_LOG)
        found = replace(scrubbed(describing.describe(workers, column, log)), id=column.id)
        stored = self._log.columns.get(column.id)
        if stored is None or found.status == "failed":
            self._log.record(Described(found))
        else:
            describing.require_unchanged(stored, found)
        if (quota := quota_cores()) and (found.threads or 1) > math.ceil(quota):
            self._log.notice(
                f"This container or job may use {quota:g} cores, and torch starts {found.threads} threads, which are "
                f"then throttled unevenly. Give --threads {max(1, int(quota))}."
            )
        self._described.add(column.id)

    def _lose(self, column: Column, message: str) -> None:
        """Fail a column whose parent is lost twice in a row. Once may be bad luck, as with the memory killer."""
        outcomes = self._log.outcomes[column.id]
        if self._conditions.preloading.is_unsafe and not self._has_stopped_preloading:
            self._has_stopped_preloading = True
            return
        if self._lost_after.get(column.id) == outcomes:
            self._fail(column, message, WORKER_LOG)
        elif column.id not in self._described and self._environments.discard(column):
            self._progress.tell(f"The environment of {column.id} is damaged ({message}); building it again.")
        self._lost_after[column.id] = outcomes

    def _fail(self, column: Column, message: str, log: str) -> None:
        failed = describing.failed_column(column, scrub(message), self._log.log_name(column.id, log))
        self._log.record(Described(failed))

"""A run in progress: its folder, its ledger, and the one path by which anything is measured."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.envs import Environments
from torchmatrix.errors import BuildError
from torchmatrix.measure import inspection
from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.crew import WORKER_LOG, ColumnLost, Crew, Seat
from torchmatrix.measure.devices import Device, disturbances, exclusive
from torchmatrix.measure.goals import Stage
from torchmatrix.measure.grouping import groups, most_columns
from torchmatrix.measure.processes import ParentProcess
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.scheduler import Scheduler
from torchmatrix.measure.workers import CellEnded, Launcher, OutOfBudget
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Described, Ended, Notice, Record, Round
from torchmatrix.privacy import scrub, scrubbed
from torchmatrix.protocol import Message
from torchmatrix.store.folder import RunFolder

T = TypeVar("T")

# A parent that is lost once in a row may have been unlucky, as with the kernel's memory killer.
_LOSSES_FORGIVEN = 1
# Each may have to be installed, and a file that two cannot import is most likely broken.
_COLUMNS_ASKED_TO_LIST = 2


class Session:
    def __init__(
        self,
        folder: RunFolder,
        settings: Settings,
        device: Device,
        environments: Environments,
        progress: Progress,
        launcher: Launcher = ParentProcess,
    ) -> None:
        self.folder, self.settings, self.device = folder, settings, device
        self.environments, self.progress, self._launcher = environments, progress, launcher
        self.ledger = folder.ledger()
        self.out_of_budget = False
        self._deadline = time.monotonic() + (settings.budget_s or math.inf)
        self._group_deadline = self._deadline
        self._losses: Counter[str] = Counter()
        self._seen: set[str] = set()

    def record(self, record: Record) -> None:
        if isinstance(record, Round | Ended):
            self.folder.drop_results()
            for column in record.samples if isinstance(record, Round) else [record.column]:
                self._losses[column] = 0
        self.folder.append(record)
        self.ledger.add(record)

    def notice(self, text: str) -> None:
        if text not in self.ledger.notices:
            self.record(Notice(text))

    def end_cell(self, stage: str, case: Case, column: Column, ended: CellEnded) -> None:
        message, traceback = word_failure(ended, case, column, self.device.kind)
        log = "" if ended.status == "skipped" else self.folder.relative(self.folder.log(column.id, case.id))
        details = {"message": scrub(message), "traceback": scrub(traceback), "log": log}
        self.record(Ended(stage=stage, case=case.id, column=column.id, status=ended.status, **details))

    def retry_failed_columns(self) -> None:
        """What failed before a resume, such as a download, may work now."""
        self.ledger.columns = {name: info for name, info in self.ledger.columns.items() if info.status == "ok"}

    def list_cases(self, columns: Sequence[Column], path: Path) -> list[Message] | None:
        """From the first column that can import the file."""
        for column in columns[:_COLUMNS_ASKED_TO_LIST]:
            with contextlib.suppress(CellEnded):
                task = {"do": "list", "file": str(path)}
                reply = self.with_crew([column], partial(inspection.ask_once, column=column.id, task=task))
                if reply is not None:
                    return list(reply["cases"])
        return None

    def measure(self, stage: Stage) -> None:
        """Returns when the stage's goal is met or the budget is spent. Stored rounds are never measured again."""
        by_id = {column.id: column for column in stage.columns}
        limit = most_columns(self.settings.memory_cap_bytes)

        def fit(ids: Collection[str]) -> bool:
            return len(ids) <= limit and self.environments.fit([by_id[name] for name in ids])

        planned: list[str] = []
        while planned != (alive := [name for name in by_id if not self.ledger.column_failed(name)]):
            planned = alive
            pairs = stage.goal.pairs(alive)
            for group, share in groups(pairs, fit) if pairs else [(set(alive), 1.0)]:
                self._measure_group(stage, [by_id[name] for name in alive if name in group], share)
                if self.ledger.column_failed(alive[0]):
                    break  # the next column becomes the baseline, and the groups form around that

    def with_crew(self, columns: Sequence[Column], work: Callable[[Crew], T]) -> T | None:
        """For work outside rounds, such as profiling. None if a column cannot be had or the budget is spent."""

        def all_run() -> bool:
            return not any(self.ledger.column_failed(column.id) for column in columns)

        with self._within_budget():
            while all_run():
                with self._surviving(columns), self._seated(columns) as seats, self.crew([*seats.values()]) as crew:
                    return work(crew) if all_run() else None
        return None

    @contextlib.contextmanager
    def crew(self, seats: Sequence[Seat], time_imports: bool = False) -> Iterator[Crew]:
        if time.monotonic() > self._group_deadline:
            raise OutOfBudget
        for text in disturbances(self.device, own_processes=0):
            self.notice(text)
        with contextlib.closing(Crew(self._launcher, self.folder, self.settings, self.device)) as crew:
            crew.start(seats, time_imports)
            for column, _ in seats:
                if column.id not in self._seen:
                    self._describe(crew, column)
            crew.deadline = self._group_deadline
            yield crew

    def _measure_group(self, stage: Stage, columns: Sequence[Column], share: float) -> None:
        scheduler = Scheduler(self, stage, [column.id for column in columns])
        with self._within_budget():
            while scheduler.wants():
                with self._surviving(columns), self._seated(columns) as seats:
                    self._group_deadline = time.monotonic() + (self._deadline - time.monotonic()) * share
                    while wants := scheduler.wants():
                        scheduler.generation(wants, seats)

    @contextlib.contextmanager
    def _within_budget(self) -> Iterator[None]:
        try:
            yield
        except OutOfBudget:
            self.out_of_budget = True

    @contextlib.contextmanager
    def _surviving(self, columns: Sequence[Column]) -> Iterator[None]:
        try:
            yield
        except ColumnLost as lost:
            self._lose(next(column for column in columns if column.id == lost.column), str(lost))
        finally:
            self.progress.pause()

    @contextlib.contextmanager
    def _seated(self, columns: Sequence[Column]) -> Iterator[dict[str, Seat]]:
        """Builds and holds the environments, then takes the device. The budget does not count that time."""
        began = time.monotonic()
        if began > self._deadline:
            raise OutOfBudget
        wanted = [column for column in columns if not self.ledger.column_failed(column.id)]
        with contextlib.ExitStack() as held:
            seats = {}
            # Ready ones first: once held, they cannot be evicted to make room for the others.
            for column in sorted(wanted, key=lambda column: not self.environments.is_ready(column)):
                log = self.folder.log(column.id, "build")
                try:
                    seats[column.id] = Seat(column, held.enter_context(self.environments.use(column, log)))
                except BuildError as error:
                    self._fail(column, str(error), "build")
            held.enter_context(exclusive(self.device, self.progress.tell))
            self._deadline += time.monotonic() - began
            self._group_deadline = self._deadline
            yield seats

    def _describe(self, crew: Crew, column: Column) -> None:
        log = self.folder.relative(self.folder.log(column.id, WORKER_LOG))
        found = replace(scrubbed(inspection.describe(crew, column, log)), id=column.id)
        stored = self.ledger.columns.get(column.id)
        if stored is None or found.status == "failed":
            self.record(Described(found))
        else:
            inspection.require_unchanged(stored, found)
        self._seen.add(column.id)

    def _lose(self, column: Column, message: str) -> None:
        self._losses[column.id] += 1
        if self._losses[column.id] > _LOSSES_FORGIVEN:
            self._fail(column, message, WORKER_LOG)
        elif column.id not in self._seen and self.environments.discard(column):
            self.progress.tell(f"The environment of {column.id} is damaged ({message}); building it again.")

    def _fail(self, column: Column, message: str, log: str) -> None:
        path = self.folder.relative(self.folder.log(column.id, log))
        self.record(Described(inspection.failed_column(column, scrub(message), path)))

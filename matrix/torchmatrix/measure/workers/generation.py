"""Starts one generation of parents, and has them fork children for tasks."""

import contextlib
import enum
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from torchmatrix.config.settings import DEFAULT_TIMEOUT_S
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.devices import Device
from torchmatrix.measure.workers.children import Children, shuffled
from torchmatrix.measure.workers.cores import one_core, present_core, usable_cores
from torchmatrix.measure.workers.interface import Child, Launcher, Parent, ParentLost
from torchmatrix.measure.workers.rights import Rights
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, Environment
from torchmatrix.portable.messages import Task
from torchmatrix.stats.interval import warm_up
from torchmatrix.store.folder import RunFolder

T = TypeVar("T")
WORKER_LOG = "worker"


class ReadyColumn(NamedTuple):
    column: Column
    environment: Environment


class Preloading:
    """What a run has learned about importing Dynamo in its parents."""

    is_wanted = is_unsafe = False


class Conditions(NamedTuple):
    """What all of a run's workers run under."""

    launcher: Launcher
    device: Device
    timeout_s: float
    budget: Budget
    folder: RunFolder
    rights: Rights
    preloading: Preloading
    note_ending: Callable[[Case, Children], None]  # raises if one of the user's files has been edited


class ColumnLost(Exception):
    """A column's parent could not start, or died."""

    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


class Sharing(enum.Enum):
    """How much a case may have in common with others, to save time."""

    NOTHING = enum.auto()
    SET_UP = enum.auto()  # the columns set up side by side
    PROCESS = enum.auto()  # that, and in processes that other cases use too


class Workers:
    """One parent for each column. Their children share a bias, so each generation has an id."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._parents: dict[str, Parent] = {}
        self.columns: dict[str, Column] = {}
        self._children: dict[str, Child] = {}  # between tasks, only shared ones
        self._prepared: Children | None = None
        self._starting: list[str] = []
        self.device, self.folder, self.timeout_s = conditions.device, conditions.folder, conditions.timeout_s
        self.keeps_files, self.shares_files = conditions.rights.keeps_files, bool(conditions.rights.writable)
        self.id = uuid.uuid4().hex[:8]
        self.import_s: dict[str, float] = {}
        self._is_preloaded = False
        self._cores = usable_cores()  # now, since this process keeps to one core during a task
        self.spares: Sequence[Workers] = ()  # later generations, which import side by side with this one
        self.has_played = False  # rounds, so that it is no spare any more
        self.on_silence: Callable[[str], None] = lambda doing: None
        self.changers: set[str] = set()  # the cases that left a shared process changed

    def has(self, columns: Iterable[str]) -> bool:
        return self._parents.keys() >= set(columns)

    def shares(self, sharing: Sharing) -> bool:
        """Return whether a case that may share this much does share anything, and so may fail through no fault."""
        return sharing is Sharing.PROCESS or self._overlaps(sharing)

    def start(self, ready: Iterable[ReadyColumn], time_imports: bool = False) -> None:
        """Start the parents. Their imports go on side by side, unless they are timed."""
        for column, environment in shuffled(ready):
            # With one seed, sets of text have the same order in all columns, and dictionaries the same layout.
            variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(int(self.id, 16))}
            variables |= self.device.variables | self._conditions.rights.cache_variables(column.id)
            self.columns[column.id] = column
            with _blaming(column.id):
                log = self._conditions.folder.log(column.id, WORKER_LOG)
                parent = self._conditions.launcher(column, environment, variables, log, time_imports)
                self._parents[column.id] = parent
                if time_imports:
                    self.import_s[column.id] = parent.wait_until_ready()
                else:
                    self._starting.append(column.id)

    def wait_until_ready(self) -> None:
        """Wait for the imports, which must never overlap with timing."""
        warm_up()  # while this process would only wait
        while self._starting:
            with _blaming(name := self._starting.pop()):
                self._parents[name].wait_until_ready()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for parent in self._parents.values():
                closing.callback(parent.close)
            self.end_children()

    def end_children(self) -> None:
        """End the shared processes, so that the next case gets new ones."""
        with contextlib.ExitStack() as closing:
            for child in self._children.values():
                child.kill()
                closing.callback(child.close)
            self._children, self._prepared = {}, None

    def may_import_at_once(self, columns: Collection[str]) -> bool:
        """Return whether programs may make their imports side by side. Those of a timed generation are timed too."""
        return len(columns) > 1 and self._cores > 1 and not self.import_s

    def has_room(self, columns: Collection[str]) -> bool:
        """Return whether so many columns can work side by side without their threads waiting for each other."""
        usual = self._cores if self.device.kind == "cpu" else 1
        return sum(self.columns[name].threads or usual for name in columns) <= self._cores

    def preload_if_wanted(self) -> None:
        """Have the parents import Dynamo once children have been seen to, unless the imports are timed."""
        preloading = self._conditions.preloading
        if not preloading.is_wanted or preloading.is_unsafe or self._is_preloaded or self.import_s:
            return
        for each in (self, *self.spares):
            each._is_preloaded, each._starting = True, list(each._parents)
            for parent in each._parents.values():
                parent.begin_preloading()
        try:
            for each in (self, *self.spares):
                each.wait_until_ready()
        except ColumnLost:
            preloading.is_unsafe = True
            raise

    @contextlib.contextmanager
    def children(
        self,
        columns: Iterable[str],
        task: Task,
        case: Case | None = None,
        sharing: Sharing = Sharing.NOTHING,
        roles: Mapping[str, tuple[str, Task]] | None = None,
    ) -> Iterator[Children]:
        """Give a task to a child in each of these columns. Unless processes are reused, they are new and end with it.

        With `roles`, the children go by those names, and each has its column and further options.
        """
        reused, may_go_on = sharing is Sharing.PROCESS, False
        try:
            turns = self._prepared or self._new(roles or {name: (name, {}) for name in columns}, task, case, sharing)
            self._prepared = None
            with one_core(turns.core):
                yield turns
            if case:
                self._conditions.note_ending(case, turns)
            self._conditions.preloading.is_wanted |= turns.loads_dynamo
            may_go_on = reused and not turns.ended and not turns.left_changes
            if case and turns.left_changes:
                self.changers.add(case.id)
        finally:
            if not may_go_on:
                self.end_children()

    def prepare(self, columns: Iterable[str], task: Task, case: Case, sharing: Sharing) -> Children:
        """Have children begin the task that `children` is given next, side by side with those of other generations."""
        self._prepared = self._new({name: (name, {}) for name in columns}, task, case, sharing)
        self._prepared.begin()
        return self._prepared

    def drop_prepared(self) -> None:
        if self._prepared:
            self.end_children()

    def sets_up_at_once(self, task: Task, sharing: Sharing) -> bool:
        return self._overlaps(sharing) or task.get("imports_first", False)

    def ask_once(self, column: str, task: Task, reply_type: type[T]) -> T:
        """Have one child do a task that takes no turns. Raises CellEnded."""
        with self.children([column], task) as children:
            replies = children.start(reply_type)
        children.require_all()
        return replies[column]

    def _new(self, roles: Mapping[str, tuple[str, Task]], task: Task, case: Case | None, sharing: Sharing) -> Children:
        core, reused = present_core(), sharing is Sharing.PROCESS
        if not reused:
            self.end_children()
        children = {name: self._child(name, column, case) for name, (column, _) in roles.items()}
        task = task | {"core": core, "reused": reused}
        tasks = {name: self._task(self.columns[c], task | own, case) for name, (c, own) in roles.items()}
        return Children(children, tasks, all(self.sets_up_at_once(each, sharing) for each in tasks.values()), core)

    def _overlaps(self, sharing: Sharing) -> bool:
        # On a CPU, the threads of set-ups side by side would only take each other's cores.
        is_on_one_thread = self._cores > 1 and all(each.threads == 1 for each in self.columns.values())
        return sharing is not Sharing.NOTHING and (self.device.kind != "cpu" or is_on_one_thread)

    def _child(self, name: str, column: str, case: Case | None) -> Child:
        log = self._conditions.folder.log(column, case.id if case else WORKER_LOG)
        if name not in self._children:
            # Metal, unlike CUDA, cannot be started in a forked child either.
            fresh = self.device.kind == "mps" or bool(case and case.fresh)
            timeout_s, budget = self._conditions.timeout_s, self._conditions.budget
            if case is None:  # our own tasks are no part of what the user limits
                timeout_s, budget = max(timeout_s, DEFAULT_TIMEOUT_S), Budget(None)
            with _blaming(column):
                self._children[name] = self._parents[column].fork(log, fresh, timeout_s, budget)
        self._children[name].take_on(
            log, lambda doing: self.on_silence(f"{case.id if case else 'a worker'} in {column}: {doing}")
        )
        return self._children[name]

    def _task(self, column: Column, task: Task, case: Case | None) -> Task:
        whole: Task = {"device": self.device.in_worker, "threads": column.threads, "flags": column.flags}
        whole["column"] = column.id
        if case:
            whole |= {"loader": case.loader, "case": case.id, "file": case.file, "function": case.function}
            whole |= {"typed": case.target, "args": case.args, "nproc": case.nproc, "starts_ranks": case.starts_ranks}
        if task["do"] != "describe":
            whole["protection"] = self._conditions.rights.protection(column.id, whole | task)
        return whole | task


@contextlib.contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ParentLost as lost:
        raise ColumnLost(column, str(lost)) from None

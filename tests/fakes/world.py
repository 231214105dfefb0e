"""A fake worker and fake environments with planted timings, behind the real interfaces. No process is started."""

import contextlib
import math
import random

from torchmatrix.config.settings import Settings
from torchmatrix.errors import BuildError
from torchmatrix.jobs.bisect.job import bisect
from torchmatrix.jobs.compare import compare
from torchmatrix.jobs.planning import Plan
from torchmatrix.jobs.sweep.job import sweep
from torchmatrix.measure.budget import OutOfBudget
from torchmatrix.measure.progress import Silent
from torchmatrix.measure.workers.interface import CellEnded, ParentLost
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, Environment
from torchmatrix.model.findings import Findings
from torchmatrix.report.gate import gate
from torchmatrix.store.folder import RunFolder
from torchmatrix.targets.selection import Targets
from torchmatrix.worker.watchers.memory import FIELDS


class World:
    """Each case is a function of the column's id that gives seconds a call, a list of steps, or raises CellEnded."""

    def __init__(self, folder, columns, noise=0.005, **cases):
        self.folder, self.ids, self.noise, self.cases = folder, columns, noise, cases
        self.line = list(columns)  # every release that there is
        self.draw = random.Random(0)
        self.unbuildable, self.unimportable, self.room, self.gpu_room = set(), set(), 99, 99
        self.output = lambda case, column: 0
        self.shape = lambda case, column: []
        self.host_bytes = lambda case, column: 0
        self.before_reply = lambda: None
        self.installed, self.in_use, self.most_in_use, self.children = set(), set(), 0, 0
        self.in_company, self.most_loads = False, 0
        lines = [f"@case\ndef {name}(bench): ..." for name in cases if name.isidentifier()]
        (folder / "fake.py").write_text("\n".join(["from torchmatrix import case", *lines]))

    def plan(self, job, out="run", **options):
        options = {"targets": (str(self.folder / "fake.py"),), "devices": ("cpu",), "explain": False} | options
        settings = Settings(out=str(self.folder / out), **options)
        columns = [Column(id=name, spec=name, interpreter=name) for name in self.ids]
        return Plan(job, settings, Targets(settings), self, columns, Silent(), lambda c, *_: _Parent(self, c.id))

    def run(self, **options):
        return self.findings(**options).results

    def findings(self, **options):
        return compare(self.plan("run", **options)).findings

    def bisect(self, **options):
        return bisect(self.plan("bisect", **options)).findings.bisection

    def sweep(self, out="run", **options):
        plan = self.plan("sweep", out, **{"threshold_percent": 20} | options)
        cases = [
            Case(id=name, file="table", function=name.partition("[")[0], position=at, args=("", name))
            for at, name in enumerate(self.cases)
        ]
        return sweep(plan._replace(targets=Targets(plan.settings, cases))).findings

    def end_the_budget_after(self, rounds):
        def check():
            if sum(map(len, RunFolder(self.folder / "run").run_log().rounds.values())) >= rounds:
                raise OutOfBudget

        self.before_reply = check

    def fit(self, columns):
        return len(columns) <= self.room

    def is_ready(self, column):
        return column.id in self.installed

    def releases_from(self, first, vary, threads):
        return [Column(id=name, spec=name, interpreter=name) for name in self.line[self.line.index(first.id) :]]

    def announce(self, columns):
        pass

    def discard(self, column):
        return False

    @contextlib.contextmanager
    def use(self, column, log):
        if column.id in self.unbuildable:
            raise BuildError(f"no wheel for {column.id}")
        self.installed.add(column.id)
        self.in_use.add(column.id)
        self.most_in_use = max(self.most_in_use, len(self.in_use))
        try:
            yield Environment(python="", bytecode="")
        finally:
            self.in_use.remove(column.id)


class _Parent:
    def __init__(self, world, column):
        self.world, self.column = world, column

    def wait_until_ready(self):
        if self.column in self.world.unimportable:
            raise ParentLost("`import torch` failed")
        return 1.0

    def fork(self, log, fresh, timeout_s, budget):
        return _Child(self.world, self.column)

    def close(self):
        pass


class _Child:
    busy_s = 0.1

    def __init__(self, world, column):
        self.world, self.column = world, column
        self.bias = world.draw.gauss(0, world.noise)
        world.children += 1

    def kill(self):
        pass

    def close(self):
        self.world.children -= 1

    def noisy(self, seconds):
        return seconds * math.exp(self.bias + self.world.draw.gauss(0, self.world.noise))

    def take_on(self, log, on_silence):
        pass

    def send(self, message):
        self.message = message

    def reply(self):
        self.world.before_reply()
        message = self.message
        task = message.get("do")
        if task == "describe":
            return {"build": self.column, "python": "3.11.7", "threads": 8, "env": {}, "trial": {}}
        if task == "sweep":
            self.loads = 0
            return {}
        if "code" in message:
            return self.load(message["code"][1], message["check"])
        if task in ("check", "time"):
            return self.set_up(task, message["function"])
        if "finish" in message:
            return {}
        if "loops" in message or "burst_s" in message:
            seconds = self.noisy(self.cost() if callable(self.cost) else self.cost)
            return {"seconds": seconds, "returned_s": seconds, "has_phases": False}
        taken, self.cost = [self.noisy(s) for s in self.cost[: message["steps"]]], self.cost[message["steps"] :]
        steps = [{"seconds": seconds, "returned_s": seconds, "work": None} for seconds in taken]
        return {"steps": steps, "done": not self.cost, "has_phases": False}

    def load(self, name, check):
        """A sweep's case may also give the text of an error."""
        self.loads += 1
        self.world.in_company = self.loads > 1
        self.world.most_loads = max(self.world.most_loads, self.loads)
        loaded = self.set_up("check" if check else "time", name)
        self.bias = self.world.draw.gauss(0, self.world.noise)
        return {"raised": self.cost} if isinstance(self.cost, str) else loaded

    def set_up(self, task, name):
        if self.world.children > self.world.gpu_room:
            raise CellEnded("failed", "OutOfMemoryError: CUDA out of memory")
        self.name, self.cost = name, self.world.cases[name](self.column)
        ready = {"is_sequence": isinstance(self.cost, list)}
        if task == "check":
            shape = self.world.shape(name, self.column)
            digest = str(self.world.output(name, self.column))
            leaves = [{"path": "", "dtype": "int", "shape": shape, "digest": digest, "text": digest}]
            memory = {field: [0] for field in FIELDS} | {"host_peak": [self.world.host_bytes(name, self.column)]}
            return ready | {"leaves": leaves, "stamps_s": [1.0], "watched": {"memory": memory}}
        return ready


def tripped(results, fail_on):
    return gate(Findings(name="", results=results), fail_on).offences


def verdicts(results, part="total"):
    """Against the baseline, by function and column."""
    chosen = (c for c in results.comparisons if c.part == part and c.against != "previous")
    return {(c.case.removeprefix("fake."), c.column): c.verdict for c in chosen}

"""The `bench` that a case receives."""

from __future__ import annotations

import contextlib
import os
from time import perf_counter
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, NoReturn

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.callables.inputs import Inputs
from torchmatrix.worker.column.device import synchronizer
from torchmatrix.worker.process.errors import Misuse, Skip

_RESERVED_PARTS = ("total", "first", "later", "import")
_NO_PHASE = contextlib.nullcontext()


class Step(NamedTuple):
    call: Callable[[], Any]
    work: float | None = None


class Bench(Inputs):
    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.synchronize = synchronizer(device)
        self.scratch = os.environ[SCRATCH]  # an empty folder that is removed with this process
        self.reset: Callable[[], Any] | None = None
        self.has_phases = False
        self.phases_s: dict[str, float] | None = None  # None while the total is being timed

    def phase(self, name: str) -> ContextManager[None]:
        """Time a block by itself. While the total is timed this does nothing, so queued work keeps overlapping."""
        self.has_phases = True
        return _NO_PHASE if self.phases_s is None else self._timed(str(name), self.phases_s)

    def before_each(self, reset: Callable[[], Any]) -> None:
        """Run `reset`, untimed, before every call."""
        self.reset = reset

    def step(self, call: Callable[[], Any], work: float) -> Step:
        """Return a sequence's step with its amount of work, so that a larger step is not taken for a cliff."""
        if not work > 0:
            raise Misuse(f"a step's work must be above zero, not {work!r}")
        return Step(call, float(work))

    def skip(self, reason: str) -> NoReturn:
        raise Skip(reason)

    @contextlib.contextmanager
    def _timed(self, name: str, phases_s: dict[str, float]) -> Iterator[None]:
        if name in _RESERVED_PARTS:
            raise Misuse(f"a phase cannot be called {name!r}: the results use that name")
        self.synchronize()
        began = perf_counter()
        yield
        self.synchronize()
        phases_s[name] = phases_s.get(name, 0.0) + perf_counter() - began

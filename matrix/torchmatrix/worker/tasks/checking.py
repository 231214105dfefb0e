"""Runs a callable untimed under the questions' watchers, and sees what it returns and whether that is random."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import random
import sys
from time import perf_counter
from typing import Any, Iterator

from torchmatrix.portable.messages import Check, Task
from torchmatrix.worker.callables import elements, laziness
from torchmatrix.worker.callables.bench import Bench, Step
from torchmatrix.worker.callables.fingerprint import Fingerprint, digest
from torchmatrix.worker.callables.reaching import MOST_REACHED, reachable
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks import loading
from torchmatrix.worker.watchers import Surroundings, Watchers

# Later steps repeat the same code on more data; summarizing them all would cost more than a round.
CHECKED_STEPS = 2
# Where two random streams differ they differ nearly everywhere, so a sample of a large input tells them apart.
_MAX_ELEMENTS = 1 << 20
_WATCHED_S, _WATCHED_CALLS = 0.05, 40  # a steady call is repeated up to the first of these, unless the task says more


def perform(link: Link, task: Task) -> Check:
    began = perf_counter()
    check = _Check(task, Surroundings(task, lambda: perf_counter() - began))
    link.on_failure = check.seen
    return loading.with_case(task, check.run)


class _Check:
    def __init__(self, task: Task, clock: Surroundings) -> None:
        self._task, self._clock, self._watchers = task, clock, Watchers(clock)
        self._output, self._inputs = Fingerprint(), hashlib.sha256()
        self._elements = elements.Elements(task["elements"]) if "elements" in task else None
        self._found: Check = {"drew_inputs": False, "drew": False, "inputs": "", "stamps_s": []}

    def seen(self) -> Check:
        return {"stamps_s": self._found["stamps_s"], "watched": self._watchers.read()}

    def run(self, bench: Bench, made: Any) -> Check:
        sequence = loading.is_sequence(made)
        steps = loading.steps(made) if sequence else self._repeated(Step(made))
        for index, step in enumerate(steps if "watch" in self._task else itertools.islice(steps, CHECKED_STEPS)):
            if bench.reset:
                bench.reset()
            if index < (CHECKED_STEPS if sequence else 1):
                self._checked(bench, step, f"step {index}" if sequence else "")
            elif sequence or "watch" in self._task:
                self._watched(bench, step)
        found = {**self._found, **self.seen(), "is_sequence": sequence, "has_compiled": bool(dynamo.frames_compiled())}
        found.update({} if "unreadable" in found else {"leaves": self._output.stored()})
        found.update({"worst": self._elements.worst} if self._elements else {})
        return found  # type: ignore[return-value]

    def _repeated(self, step: Step) -> Iterator[Step]:
        yield step
        until_s = self._clock.now_s() + self._task.get("watch_s", _WATCHED_S)
        most = sys.maxsize if "watch_s" in self._task else _WATCHED_CALLS
        first_s = self._found["stamps_s"][0] - self._called_s
        yield from (step for _ in itertools.takewhile(lambda _: self._clock.now_s() + first_s < until_s, range(most)))

    def _watched(self, bench: Bench, step: Step) -> Any:
        self._called_s = self._clock.now_s()
        value = step.call()
        bench.synchronize()
        self._found["stamps_s"].append(self._clock.now_s())
        self._watchers.passed()
        return value

    def _checked(self, bench: Bench, step: Step, path: str) -> None:
        before = streams(bench)
        self._found["drew_inputs"] |= before[0] != _seeded(bench)
        self._note_inputs(step)
        self._watchers.begin()
        value = self._watched(bench, step)
        laziness.require_done(value)
        self._found["drew"] |= streams(bench) != before
        try:
            self._output.add(value, path)
            if self._elements:
                self._elements.add(value, path)
        except Exception as error:
            self._found["unreadable"] = f"{type(error).__name__}: {error}"[:200]
        del value
        self._watchers.begin()

    def _note_inputs(self, step: Step) -> None:
        """Digest what the call can reach. Inputs that could not be found are not known to be equal."""
        has_tensors = bool(self._found["inputs"])
        held = itertools.islice(reachable(step.call, set()), MOST_REACHED)
        for leaf in (each for each in held if not isinstance(each, Iterator)):
            with contextlib.suppress(Exception):  # such as a meta or nested tensor
                self._inputs.update(digest(_thinned(leaf)).encode())
                has_tensors = has_tensors or isinstance(leaf, sys.modules["torch"].Tensor)
        self._found["inputs"] = self._inputs.hexdigest() if has_tensors else ""


def _thinned(leaf: Any) -> Any:
    count = leaf.numel() if hasattr(leaf, "numel") else 0
    return leaf.detach().reshape(-1)[:: count // _MAX_ELEMENTS | 1] if count > _MAX_ELEMENTS else leaf


def streams(bench: Bench) -> tuple[list[str], Any, str]:
    """Return the state of torch's generators, then Python's and numpy's."""
    import torch

    states = [torch.get_rng_state()]
    if bench.device.type != "cpu":
        states.append(getattr(torch, bench.device.type).get_rng_state())
    numpy = sys.modules.get("numpy.random")
    return [digest(state) for state in states], random.getstate(), repr(numpy.get_state()[1:3]) if numpy else ""


def _seeded(bench: Bench) -> list[str]:
    import torch

    kinds = ["cpu"] if bench.device.type == "cpu" else ["cpu", bench.device]
    return [digest(torch.Generator(kind).manual_seed(loading.SEED).get_state()) for kind in kinds]

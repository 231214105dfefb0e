"""Runs a callable under a profiler, a few calls in each turn. Never runs during timing."""

from __future__ import annotations

from functools import partial
from time import perf_counter
from typing import Any

from torchmatrix.portable.messages import Check, Task
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks import loading
from torchmatrix.worker.tasks.timing import burst
from torchmatrix.worker.watchers import Surroundings
from torchmatrix.worker.watchers.profile import Watcher


def perform(link: Link, task: Task) -> Check:
    watcher = Watcher(task["watch"]["profile"], Surroundings(task, perf_counter))
    return loading.with_case(task, partial(_profile, link, task, watcher))


def _profile(link: Link, task: Task, watcher: Watcher, bench: Bench, made: Any) -> Check:
    sequence = loading.is_sequence(made)
    if not sequence:
        burst(bench, made, max(2, task["calls"]))
    dynamo.watch()
    while "stop" not in link.hand_over({"is_sequence": sequence}):
        calls = (step.call for step in loading.steps(made)) if sequence else (made for _ in range(task["calls"]))
        watcher.resumed(True)
        while True:
            with watcher.paused():
                call = next(calls, None)
                if call and bench.reset:
                    bench.reset()
            if call is None:
                break
            call()
        watcher.pausing()
    return {"watched": {"profile": watcher.read()}}

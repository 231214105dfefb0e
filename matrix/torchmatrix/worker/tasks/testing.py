"""Runs a suite's ordinary tests, with one turn for each."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from torchmatrix.portable.messages import Task
from torchmatrix.portable.tests import Step
from torchmatrix.worker.column import device
from torchmatrix.worker.process.link import Link, flush_output
from torchmatrix.worker.pytest_plugin.suite import Suite
from torchmatrix.worker.pytest_plugin.warned import Uncaught
from torchmatrix.worker.watchers import Surroundings, Watchers


def perform(link: Link, task: Task) -> Step:
    def tell(step: Any) -> None:
        flush_output()
        link.hand_over(step)

    device.prepare(task)
    around = Surroundings(task, perf_counter)
    Watchers(around).begin()  # such as a remedy
    return Suite(task["tests"], tell, Uncaught(around)).run()

"""Sets a case up with seeded generators, and tells a steady callable from a sequence of steps."""

from __future__ import annotations

import random
import sys
from typing import Any, Callable, Iterator, TypeVar

from torchmatrix.portable.messages import Listing, Task
from torchmatrix.worker.callables.bench import Bench, Step
from torchmatrix.worker.callables.laziness import eager
from torchmatrix.worker.column import device
from torchmatrix.worker.loaders import loader
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link

T = TypeVar("T")
SEED = 0


def perform(link: Link, task: Task) -> Listing:
    """List a file's cases."""
    return {"cases": loader(task["loader"]).list_cases(task)}


def with_case(task: Task, body: Callable[[Bench, Any], T]) -> T:
    """Set the case up, and give `body` its bench and what it made."""
    import torch

    bench = Bench(device.prepare(task))
    torch.manual_seed(SEED)
    random.seed(SEED)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(SEED)
    result: T = loader(task["loader"]).run(task, bench, lambda made: body(bench, eager(made)))
    return result


def is_sequence(made: Any) -> bool:
    if not callable(made) and not isinstance(made, Iterator):
        raise Misuse(
            f"the function returned {type(made).__name__}; it must set up and return the callable to time, "
            "as in `return lambda: a @ b`, or yield one for each step"
        )
    return not callable(made)


def steps(made: Iterator[Any]) -> Iterator[Step]:
    count = 0
    for count, step in enumerate(made, 1):
        if not isinstance(step, Step) and not callable(step):
            raise Misuse(f"step {count - 1} is {type(step).__name__}; yield a callable, or bench.step(callable, work)")
        yield step._replace(call=eager(step.call)) if isinstance(step, Step) else Step(eager(step))
    if not count:
        raise Misuse("the sequence yielded no step")

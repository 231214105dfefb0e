"""Runs a case once, untimed, to see what it returns and whether its inputs or output are random."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import random
import sys
from typing import Any, Iterator

from torchmatrix.portable.messages import Check, Task
from torchmatrix.worker.callables import laziness
from torchmatrix.worker.callables.bench import Bench, Step
from torchmatrix.worker.callables.fingerprint import Fingerprint, digest
from torchmatrix.worker.callables.reaching import MOST_REACHED, reachable
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks import loading

# Later steps repeat the same code on more data; summarizing them all would cost more than a round.
CHECKED_STEPS = 2
# Where two random streams differ they differ nearly everywhere, so a sample of a large input tells them apart.
_MAX_ELEMENTS = 1 << 20


def perform(link: Link, task: Task) -> Check:
    return loading.with_case(task, _check)


def _check(bench: Bench, made: Any) -> Check:
    import torch

    sequence = loading.is_sequence(made)
    output, inputs = Fingerprint(), hashlib.sha256()
    drew_inputs = drew_in_call = found_tensors = False
    for index, step in enumerate(itertools.islice(loading.steps(made), CHECKED_STEPS) if sequence else [Step(made)]):
        if bench.reset:
            bench.reset()
        before = streams(bench)
        drew_inputs = drew_inputs or before[0] != _seeded(bench)
        held = itertools.islice(reachable(step.call, set()), MOST_REACHED)
        for leaf in (each for each in held if not isinstance(each, Iterator)):
            with contextlib.suppress(Exception):  # such as a meta or nested tensor
                inputs.update(digest(_thinned(leaf)).encode())
                found_tensors = found_tensors or isinstance(leaf, torch.Tensor)
        value = step.call()
        laziness.require_done(value)
        drew_in_call = drew_in_call or streams(bench) != before
        try:
            output.add(value, f"step {index}" if sequence else "")
        except Exception as error:
            return {"is_sequence": sequence, "unreadable": f"{type(error).__name__}: {error}"[:200]}
    # Inputs that could not be found are not known to be equal.
    known_inputs = inputs.hexdigest() if found_tensors else ""
    return {
        "is_sequence": sequence,
        "leaves": output.stored(),
        "inputs": known_inputs,
        "drew_inputs": drew_inputs,
        "drew": drew_in_call,
    }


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

"""Runs a case once, untimed, to see what it returns and whether its inputs or output are random."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import itertools
import random
import sys
from typing import Any, Iterator

from torchmatrix.messages import Check, Task
from torchmatrix.worker import loading
from torchmatrix.worker.bench import Bench, Step
from torchmatrix.worker.fingerprint import Fingerprint, digest, leaves
from torchmatrix.worker.link import Link

# Later steps repeat the same code on more data; summarizing them all would cost more than a round.
CHECKED_STEPS = 2
_MAX_INPUTS = 20_000
_MAX_DEPTH = 6
# Where two random streams differ they differ nearly everywhere, so a sample of a large input tells them apart.
_MAX_ELEMENTS = 1 << 20


def perform(link: Link, task: Task) -> Check:
    import torch

    bench, made = loading.set_up(task)
    sequence = loading.is_sequence(made)
    output, inputs = Fingerprint(), hashlib.sha256()
    drew_inputs = drew_in_call = found_tensors = False
    for index, step in enumerate(itertools.islice(loading.steps(made), CHECKED_STEPS) if sequence else [Step(made)]):
        if bench.reset:
            bench.reset()
        before = _streams(bench)
        drew_inputs = drew_inputs or before[0] != _seeded(bench)
        for leaf in itertools.islice(_reachable(step.call, set(), 0), _MAX_INPUTS):
            with contextlib.suppress(Exception):  # such as a meta or nested tensor
                inputs.update(digest(_thinned(leaf)).encode())
                found_tensors = found_tensors or isinstance(leaf, torch.Tensor)
        value = step.call()
        drew_in_call = drew_in_call or _streams(bench) != before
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


def _streams(bench: Bench) -> tuple[list[str], Any, str]:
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


def _reachable(value: Any, seen: set[int], depth: int) -> Iterator[Any]:
    """Yield the data that a callable can get at: its closure, defaults and globals, and what those objects hold."""
    import torch

    if isinstance(value, (torch.Tensor, int, float)):
        yield value
        return
    if id(value) in seen or depth > _MAX_DEPTH or isinstance(value, (Bench, type, str)) or inspect.ismodule(value):
        return
    seen.add(id(value))
    if type(value).__module__ == "numpy":
        yield from (leaf for _, leaf in leaves(value))
    for inner in _held_by(value):
        yield from _reachable(inner, seen, depth + 1)


def _held_by(value: Any) -> list[Any]:
    import torch

    if isinstance(value, torch.nn.Module):
        return [*value.parameters(), *value.buffers()]
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, torch.utils.data.DataLoader):
        return [value.dataset]
    if isinstance(value, torch.utils.data.Dataset):
        return list(vars(value).values())
    if inspect.isroutine(value) and hasattr(value, "__self__"):
        return [value.__self__, getattr(value, "__func__", None)]
    owner = value.__module__ if inspect.isfunction(value) else type(value).__module__
    if (owner or "").partition(".")[0] == "torch":
        # torch's own attributes and constants differ between releases without being inputs.
        return [getattr(value, "__wrapped__", None)]
    if not inspect.isfunction(value):
        return list(getattr(value, "__dict__", {}).values())
    held = [*(value.__defaults__ or ()), *(value.__globals__.get(name) for name in _names(value.__code__))]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # not bound yet
            held.append(cell.cell_contents)
    return held


def _names(code: Any) -> list[str]:
    return [*code.co_names, *(name for inner in code.co_consts if inspect.iscode(inner) for name in _names(inner))]

"""Checkpoints, in memory so that the disk plays no part."""

import io

import torch

from torchmatrix import case


def _state(bench):
    return {f"layer{index}.weight": bench.randn(16, 16) for index in range(30)}


@case(tags=["serialization", "extra"])
def save(bench):
    """30 small tensors."""
    state = _state(bench)
    return lambda: torch.save(state, io.BytesIO())


@case(tags=["serialization"])
def load(bench):
    """The same, with each release's default arguments."""
    saved = io.BytesIO()
    torch.save(_state(bench), saved)
    return lambda: torch.load(io.BytesIO(saved.getvalue()))

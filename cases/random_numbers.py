"""Random numbers. Their streams differ between releases, so the outputs are not compared."""

import torch
from torch.nn import functional

from torchmatrix import case


@case(random=True, tags=["random"])
def dropout(bench):
    """In training."""
    a = bench.randn(256, 256)
    return lambda: functional.dropout(a, 0.1, training=True)


@case(random=True, tags=["random", "extra"])
def normal(bench):
    """65,536 draws."""
    return lambda: torch.randn(256, 256, device=bench.device)

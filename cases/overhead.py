"""What a call costs when there is next to no work in it."""

import torch
from torch import nn

from torchmatrix import case


@case(tags=["overhead"])
def add_scalars(bench):
    """One dispatch."""
    a = bench.randn(1)
    return lambda: a + a


@case(tags=["overhead"])
def views(bench):
    """A chain of views, which touch no data."""
    a = bench.randn(4, 6)
    return lambda: a.view(6, 4).t().unsqueeze(0)[0, 1:3]


@case(tags=["overhead"])
def modules(bench):
    """Twenty modules that do nothing."""
    model, a = nn.Sequential(*(nn.Identity() for _ in range(20))), bench.randn(1)
    return lambda: model(a)


@case(tags=["overhead"])
def from_list(bench):
    """A tensor from 1000 Python floats."""
    values = bench.rand(1000).tolist()
    return lambda: torch.tensor(values, device=bench.device)

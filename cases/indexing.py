"""Reading and writing by index."""

import torch
from torch.nn import functional

from torchmatrix import case


@case(tags=["indexing"])
def embedding(bench):
    """Rows of a table."""
    table, tokens = bench.randn(2000, 64), bench.randint(0, 2000, (16, 128))
    return lambda: functional.embedding(tokens, table)


@case(tags=["indexing", "extra"])
def mask(bench):
    """Elements by a boolean mask."""
    a = bench.rand(128, 256)
    chosen = a > 0.5
    return lambda: a[chosen]


@case(tags=["indexing", "extra"])
def scatter_add(bench):
    """Sums into 100 bins."""
    values, bins = bench.rand(50_000), bench.randint(0, 100, (50_000,))
    return lambda: torch.zeros(100, device=bench.device).scatter_add_(0, bins, values)

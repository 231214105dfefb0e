"""Matrix products of fixed shapes."""

import torch

from torchmatrix import case


@case(params={"n": [256, 1024]}, tags=["matmul"])
def square(bench, n):
    """Two float32 matrices."""
    a, b = bench.randn(n, n), bench.randn(n, n)
    return lambda: a @ b


@case(tags=["matmul"])
def batched(bench):
    """Many small products at once."""
    a = bench.randn(64, 32, 32)
    return lambda: torch.bmm(a, a)


@case(tags=["matmul", "extra"])
def bfloat16(bench):
    """bfloat16, which takes another path on most hardware."""
    n = 64 if bench.device.type == "cpu" else 4096
    a = bench.randn(n, n, dtype=torch.bfloat16)
    return lambda: a @ a

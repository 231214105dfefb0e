"""Elementwise operators, by dtype."""

import torch
from torch.nn import functional

from torchmatrix import case


def _values(bench, dtype):
    count = 1 << (16 if bench.device.type == "cpu" else 24)
    return (bench.randn(count) * 4).to(getattr(torch, dtype))


@case(params={"dtype": ["float32", "bfloat16"]}, tags=["elementwise"])
def add(bench, dtype):
    """The cheapest operator: bound by memory."""
    a, b = _values(bench, dtype), _values(bench, dtype)
    return lambda: a + b


@case(params={"dtype": ["float32", "bfloat16"]}, tags=["elementwise", "extra"])
def gelu(bench, dtype):
    """An activation: bound by arithmetic."""
    a = _values(bench, dtype)
    return lambda: functional.gelu(a)


@case(params={"dtype": ["float64", "int64", "complex64"]}, tags=["elementwise", "extra"])
def multiply(bench, dtype):
    """The less usual types."""
    a, b = _values(bench, dtype), _values(bench, dtype)
    return lambda: a * b

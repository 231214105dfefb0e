"""Reductions and sorting, by dtype."""

import torch

from torchmatrix import case


def _rows(bench):
    return 256 if bench.device.type == "cpu" else 32768


@case(params={"dtype": ["float32", "bfloat16"]}, tags=["reduction"])
def mean(bench, dtype):
    """Of each row."""
    a = bench.rand(_rows(bench), 512, dtype=getattr(torch, dtype))
    return lambda: a.mean(1)


@case(tags=["reduction"])
def softmax(bench):
    """Over each row."""
    a = bench.randn(_rows(bench), 512)
    return lambda: a.softmax(1)


@case(tags=["reduction", "extra"])
def sort(bench):
    """Of 20,000 floats."""
    a = bench.rand(20_000)
    return lambda: a.sort().values


@case(tags=["reduction"])
def unique(bench):
    """Of 20,000 labels in 100 classes."""
    labels = bench.randint(0, 100, (20_000,))
    return lambda: labels.unique()

"""The autograd engine's own cost."""

import torch

from torchmatrix import case


@case(tags=["autograd"])
def chain(bench):
    """Recording and differentiating 100 tiny operators."""
    start = bench.rand(8).requires_grad_()

    def differentiate():
        value = start
        for _ in range(50):
            value = value.sin() * 1.1
        return torch.autograd.grad(value.sum(), start)

    return differentiate

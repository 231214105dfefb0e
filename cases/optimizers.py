"""Optimizers on many small parameters, where their Python matters.

They are `extra` because building the first optimizer imports torch's compiler, which costs each round seconds.
"""

import torch

from torchmatrix import case


def _parameters(bench):
    parameters = [torch.nn.Parameter(bench.randn(32, 32)) for _ in range(20)]
    gradients = [bench.randn(32, 32) for _ in parameters]

    def give_gradients():
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = gradient

    give_gradients()
    return parameters, give_gradients


@case(params={"name": ["SGD", "AdamW"]}, tags=["optimizer", "extra"])
def step(bench, name):
    """One update of 20 tensors."""
    parameters, _ = _parameters(bench)
    optimizer = getattr(torch.optim, name)(parameters, lr=1e-3)

    def update():
        optimizer.step()
        return parameters[0]

    return update


@case(tags=["optimizer", "extra"])
def zero_grad(bench):
    """Dropping 20 gradients, which are put back before every call."""
    parameters, give_gradients = _parameters(bench)
    optimizer = torch.optim.SGD(parameters, lr=1e-3)
    bench.before_each(give_gradients)
    return lambda: optimizer.zero_grad(set_to_none=True)

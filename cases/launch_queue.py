"""Symptom 2: a model seems to slow down after some batches. Without synchronization, the launch queue had filled."""

import torch
from torch import nn

from torchmatrix import case


@case(tags=["symptom"])
def deep_mlp(bench):
    """A no-grad MLP: 784, ten hidden layers of 4096, 10; batch 500. On a CPU, layers of 256 and batch 32."""
    width, batch, steps = (256, 32, 20) if bench.device.type == "cpu" else (4096, 500, 60)
    sizes = [784, *[width] * 10, 10]
    layers = [
        layer
        for inputs, outputs in zip(sizes, sizes[1:])
        for layer in (nn.Linear(inputs, outputs, device=bench.device), nn.ReLU())
    ]
    model = bench.init(nn.Sequential(*layers[:-1]))
    inputs = bench.randn(batch, 784)
    torch.set_grad_enabled(False)
    model(inputs)  # loads the libraries, which would take longer than all steps together
    for _ in range(steps):
        yield lambda: model(inputs)

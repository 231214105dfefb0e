"""Whole training steps, with their phases."""

import torch
from torch import nn
from torch.nn import functional

from torchmatrix import case


def _step(bench, model, inputs, labels):
    parameters = list(bench.init(model).parameters())

    def step():
        with bench.phase("forward"):
            loss = functional.cross_entropy(model(inputs), labels)
        with bench.phase("backward"):
            gradients = torch.autograd.grad(loss, parameters)
        with bench.phase("update"), torch.no_grad():
            for parameter, gradient in zip(parameters, gradients):
                parameter.sub_(gradient, alpha=1e-3)
        return loss

    return step


@case(tags=["training"])
def cnn(bench):
    """Two convolution blocks and a linear head."""
    batch = 4 if bench.device.type == "cpu" else 1024
    blocks = [
        layer
        for channels in ((3, 16), (16, 32))
        for layer in (nn.Conv2d(*channels, 3, padding=1), nn.BatchNorm2d(channels[1]), nn.ReLU(), nn.MaxPool2d(2))
    ]
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32 * 4 * 4, 10))
    return _step(bench, model, bench.randn(batch, 3, 16, 16), bench.randint(0, 10, (batch,)))


@case(tags=["training"])
def transformer(bench):
    """Two encoder layers of width 64 and a linear head."""
    batch = 2 if bench.device.type == "cpu" else 1024
    layers = [nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(100, 64), *layers, nn.Flatten(), nn.Linear(64 * 16, 10))
    return _step(bench, model, bench.randint(0, 100, (batch, 16)), bench.randint(0, 10, (batch,)))

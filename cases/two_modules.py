"""Symptom 5: two modules back to back seem far slower than each alone. Synchronized, their times add up."""

import torch
from torch import nn
from torch.nn import functional

from torchmatrix import case

BATCHES = [16, 128]


def _inputs(bench, batch):
    """Length 64 and width 768. On a CPU, length 16 and width 96, with the small batch alone."""
    if bench.device.type != "cpu":
        return bench.randn(batch, 64, 768)
    if batch > BATCHES[0]:
        bench.skip("on a CPU the small batch says as much")
    return bench.randn(batch, 16, 96)


def _encode(bench, inputs):
    width = inputs.shape[-1]
    layer = bench.init(nn.TransformerEncoderLayer(width, 12, 4 * width, dropout=0.0, batch_first=True))
    encoder = nn.TransformerEncoder(layer, 2 if bench.device.type == "cpu" else 4).eval()

    def encode():
        with torch.no_grad():
            return encoder(inputs)

    return encode


def _train_vae(bench, inputs):
    width = inputs.shape[-1]
    down = bench.init(nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)))
    up = bench.init(nn.Sequential(nn.Linear(width // 2, 4 * width), nn.GELU(), nn.Linear(4 * width, width)))
    noise = bench.randn(*inputs.shape[:-1], width // 2)

    def train(features):
        mean, log_variance = down(features).chunk(2, -1)
        rebuilt = up(mean + noise * (log_variance / 2).exp())
        loss = functional.mse_loss(rebuilt, features) + (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
        loss.backward()
        return loss

    return train


@case(params={"batch": BATCHES}, tags=["symptom"])
def encoder(bench, batch):
    """A no-grad transformer encoder, alone."""
    return _encode(bench, _inputs(bench, batch))


@case(params={"batch": BATCHES}, tags=["symptom"])
def vae(bench, batch):
    """A VAE's forward and backward pass, alone."""
    inputs = _inputs(bench, batch)
    train = _train_vae(bench, inputs)
    return lambda: train(inputs)


@case(params={"batch": BATCHES}, sum_of=["encoder", "vae"], tags=["symptom"])
def both(bench, batch):
    """The encoder, then the VAE on its output."""
    inputs = _inputs(bench, batch)
    encode, train = _encode(bench, inputs), _train_vae(bench, inputs)
    return lambda: train(encode())

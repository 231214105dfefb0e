"""Normalization layers."""

from torch import nn

from torchmatrix import case


@case(tags=["normalization"])
def layer_norm(bench):
    """Over 512 features."""
    module, tokens = bench.init(nn.LayerNorm(512)), bench.randn(256, 512)
    return lambda: module(tokens)


@case(tags=["normalization", "extra"])
def batch_norm(bench):
    """In training, over 32 channels."""
    module, images = bench.init(nn.BatchNorm2d(32)), bench.randn(8, 32, 24, 24)
    return lambda: module(images)

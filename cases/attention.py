"""Attention, fused and as a module."""

from torch import nn
from torch.nn import functional

from torchmatrix import case


@case(requires="torch>=2.0", tags=["attention"])
def scaled_dot_product(bench):
    """Causal, with eight heads."""
    query = bench.randn(2, 8, 64 if bench.device.type == "cpu" else 2048, 32)
    return lambda: functional.scaled_dot_product_attention(query, query, query, is_causal=True)


@case(tags=["attention"])
def multihead(bench):
    """The module, for inference."""
    module = bench.init(nn.MultiheadAttention(128, 8, batch_first=True)).eval().requires_grad_(False)
    tokens = bench.randn(2, 64, 128)
    return lambda: module(tokens, tokens, tokens, need_weights=False)[0]

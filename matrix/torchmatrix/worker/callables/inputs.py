"""Random inputs that are bit for bit the same in every release.

torch's seeded streams differ between releases. These come from Python's generator, which does not, and pass
only through exact arithmetic.
"""

from __future__ import annotations

import math
import random
from typing import Any

# Larger tensors repeat with this period. It is a prime, so rows of the usual lengths do not repeat.
_PERIOD = 262_139
_TERMS = 4  # uniform terms in a bell-shaped number


class Inputs:
    def __init__(self, device: Any) -> None:
        self.device = device
        self.rng = random.Random(0)

    def rand(self, *shape: Any, dtype: Any = None, device: Any = None) -> Any:
        """Return a tensor uniform in [0, 1), on the case's device unless another is given."""
        block = (self._integers(_count(shape), "int32") & 0xFFFFFF).float() * 2.0**-24
        return self._shaped(block, shape, dtype, device)

    def randn(self, *shape: Any, dtype: Any = None, device: Any = None) -> Any:
        """Return a tensor with mean 0 and variance 1: sums of four uniform numbers, so within 3.5 of 0."""
        count = _count(shape)
        block = self._integers(count * _TERMS, "int16").view(_TERMS, count).float().sum(0)
        return self._shaped(block * (math.sqrt(12 / _TERMS) / 65536), shape, dtype, device)

    def randint(self, low: int, high: int, shape: Any, dtype: Any = None, device: Any = None) -> Any:
        """Return whole numbers from `low` up to, and without, `high`."""
        block = (self._integers(_count((shape,)), "int64") & (2**62 - 1)) % (high - low) + low
        return self._shaped(block, (shape,), dtype, device)

    def init(self, module: Any) -> Any:
        """Move a module to the case's device, and give it the same weights in every release."""
        import torch

        module = module.to(self.device)
        with torch.no_grad():
            for name, parameter in module.named_parameters():
                if parameter.dim() > 1:
                    parameter.copy_(self.randn(parameter.shape)).mul_(parameter[0].numel() ** -0.5)
                else:
                    parameter.fill_(0.0 if "bias" in name else 1.0)
        return module

    def _integers(self, count: int, kind: str) -> Any:
        import torch

        bits = int(kind[3:]) * count
        data = bytearray(self.rng.getrandbits(bits).to_bytes(bits // 8, "little"))
        return torch.frombuffer(data, dtype=getattr(torch, kind))

    def _shaped(self, block: Any, shape: tuple[Any, ...], dtype: Any, device: Any) -> Any:
        import torch

        block = block.to(device=device or self.device, dtype=dtype or block.dtype)
        tensor = torch.empty(_sizes(shape), dtype=block.dtype, device=block.device)
        flat = tensor.view(-1)
        whole, rest = divmod(len(flat), len(block))
        flat[: whole * len(block)].view(whole, len(block)).copy_(block)
        flat[whole * len(block) :].copy_(block[:rest])
        return tensor


def _sizes(shape: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(shape[0]) if len(shape) == 1 and not isinstance(shape[0], int) else shape


def _count(shape: tuple[Any, ...]) -> int:
    return max(1, min(_PERIOD, math.prod(_sizes(shape))))

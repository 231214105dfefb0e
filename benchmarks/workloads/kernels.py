"""Small CPU workloads with a slowdown planted as extra work. torchmatrix and its peers all time these.

PLANT="20:21" makes a call run 21 operators where the unplanted "20:20" runs 20. The constants of the method were
chosen on TUNING; the published figures come from HELD_OUT.
"""

import os

import torch
from torch.nn import functional


def _with(operator, *shapes):
    def make():
        inputs = [torch.rand(*shape) + 0.5 for shape in shapes]
        return lambda: operator(*inputs)

    return make


TUNING = {
    "add_tiny": _with(torch.add, (4,), (4,)),
    "view": _with(lambda a: a.view(-1), (8, 8)),
    "mm_64": _with(torch.mm, (64, 64), (64, 64)),
    "exp": _with(torch.exp, (20_000,)),
    "sum_rows": _with(lambda a: a.sum(1), (128, 256)),
    "softmax": _with(lambda a: a.softmax(1), (32, 256)),
    "sort": _with(torch.sort, (1000,)),
    "conv": _with(functional.conv2d, (1, 4, 16, 16), (4, 4, 3, 3)),
    "cat": _with(lambda a: torch.cat([a, a]), (64, 128)),
    "add_8mb": _with(lambda a, b: torch.add(a, a, out=b), (1_000_000,), (1_000_000,)),
}
HELD_OUT = {
    "mul_tiny": _with(torch.mul, (2,), (2,)),
    "slice": _with(lambda a: a[1:5], (8, 8)),
    "bmm": _with(torch.bmm, (8, 32, 32), (8, 32, 32)),
    "tanh": _with(torch.tanh, (10_000,)),
    "std": _with(lambda a: a.std(0), (64, 128)),
    "layer_norm": _with(lambda a: functional.layer_norm(a, (256,)), (64, 256)),
    "topk": _with(lambda a: a.topk(10), (5000,)),
    "pool": _with(lambda a: functional.avg_pool2d(a, 2), (2, 8, 32, 32)),
    "transpose": _with(lambda a: a.t().contiguous(), (128, 192)),
    "copy_16mb": _with(lambda a, b: b.copy_(a), (2_000_000,), (2_000_000,)),
}
KERNELS = TUNING if os.environ.get("KERNELS") == "tuning" else HELD_OUT


def repeated(operator):
    count = int(os.environ.get("PLANT", "20:20").split(":")[1])

    def call():
        for _ in range(count):
            operator()

    return call


def planted(name):
    return repeated(KERNELS[name]())

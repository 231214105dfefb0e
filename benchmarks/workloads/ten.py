"""The ten held-out kernels, spelled out so that no worker is needed to list them, as in a user's usual file."""

from kernels import planted

from torchmatrix import case

NAMES = ["mul_tiny", "slice", "bmm", "tanh", "std", "layer_norm", "topk", "pool", "transpose", "copy_16mb"]


@case(params={"name": NAMES})
def kernel(bench, name):
    return planted(name)

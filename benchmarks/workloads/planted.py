"""The kernels as torchmatrix cases. COPIES makes several cells of each, which share a run's start-up."""

import os

from kernels import KERNELS, planted

from torchmatrix import case


@case(params={"name": list(KERNELS), "copy": range(int(os.environ.get("COPIES", "1")))})
def kernel(bench, name, copy):
    return planted(name)

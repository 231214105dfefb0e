"""`torch.compile`. The first call is the compile time, with a cold cache; the total is the steady state."""

import os
import shutil

import torch

from torchmatrix import case


def _compiled(bench, backend):
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=bench.scratch, TRITON_CACHE_DIR=bench.scratch)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool would go on starting up during the steady calls
    a, b = bench.randn(256, 256), bench.randn(256, 256)
    try:
        compiled = torch.compile(lambda a, b: (a.sin() * b.cos() + a).relu().sum(1), backend=backend)
    except RuntimeError as error:
        if "not supported" not in str(error) and "not yet supported" not in str(error):
            raise
        bench.skip(str(error))
    return lambda: compiled(a, b)


@case(requires="torch>=2.1", tags=["compile", "extra"])
def graph_capture(bench):
    """Tracing and guards alone, with no code generation."""
    return _compiled(bench, "aot_eager")


@case(requires="torch>=2.1", devices=["cpu", "cuda"], tags=["compile", "extra"])
def inductor(bench):
    """Fused elementwise operators and a reduction, through the default backend."""
    if not shutil.which(os.environ.get("CXX", "g++")):
        bench.skip("needs a C++ compiler; install g++ or set CXX")
    return _compiled(bench, "inductor")

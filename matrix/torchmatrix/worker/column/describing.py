"""Describes a column from the inside, and proves that its device can run a kernel."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import re
from typing import Any

from torchmatrix.portable.cpu import cpu_name
from torchmatrix.portable.messages import Description, DeviceTrial, Task
from torchmatrix.worker.column import device
from torchmatrix.worker.process.link import Link

# library: its version in torch.__config__.show()
_BUILT_WITH = {
    "MKL": r"Math Kernel Library Version (\S+)",
    "oneDNN": r"(?:MKL-DNN|oneDNN) v(\S+)",
    "compiler": r"- ((?:GCC|clang|MSVC) [\d.]+)",
    "OpenMP": r"OpenMP (\d+)",
    "BLAS": r"BLAS_INFO=(\w+)",
    "CPU capability": r"CPU capability usage: (.+)",
}
DEFAULTS = {
    "TF32 matmul": "backends.cuda.matmul.allow_tf32",
    "TF32 cuDNN": "backends.cudnn.allow_tf32",
    "float32 matmul precision": "get_float32_matmul_precision",
    "cuDNN enabled": "backends.cudnn.enabled",
    "cuDNN benchmark": "backends.cudnn.benchmark",
    "oneDNN enabled": "backends.mkldnn.enabled",
    "deterministic": "are_deterministic_algorithms_enabled",
    "inter-op threads": "get_num_interop_threads",
}
# The only variables that are recorded: they steer speed, and hold no secrets.
_ALLOWED = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|MALLOC)_(?!.*(ROOT|PATH|DIR))\w+|ATEN_CPU_CAPABILITY|GLIBC_TUNABLES"
    r"|CUDA_(VISIBLE_DEVICES|LAUNCH_BLOCKING|MODULE_LOADING)|CUBLAS(LT)?_WORKSPACE_\w+|NVIDIA_TF32_OVERRIDE"
    r"|PYTORCH_(CUDA_)?ALLOC_CONF|TORCH_(CUDNN_V8_API\w+|ALLOW_TF32_CUBLAS_OVERRIDE|BLAS_PREFER_CUBLASLT)"
)


def perform(link: Link, task: Task) -> Description:
    import torch

    device.apply_settings(task)
    packages = _packages()
    return {
        "build": str(torch.__version__),
        "python": platform.python_version(),
        "commit": str(read_setting("version.git_version") or ""),
        "cpu": cpu_name(),
        "threads": read_setting("get_num_threads"),
        "libraries": _libraries(packages),
        "defaults": {
            name: str(read_setting(path)) for name, path in DEFAULTS.items() if read_setting(path) is not None
        },
        "packages": packages,
        "env": {name: value for name, value in sorted(os.environ.items()) if _ALLOWED.fullmatch(name)},
        "trial": _try_device(task),
    }


def read_setting(path: str) -> Any:
    """Return an attribute of torch, called if it is a function; None in releases that lack it."""
    import torch

    try:
        value = functools.reduce(getattr, path.split("."), torch)
        return value() if callable(value) else value
    except Exception:
        # From 2.9 on, reading this raises once a program has used its successor.
        precision = path.endswith("allow_tf32") and read_setting(
            path.replace("cudnn", "cudnn.conv").replace("allow_tf32", "fp32_precision")
        )
        return precision == "tf32" if precision else None


def _libraries(packages: dict[str, str]) -> dict[str, str]:
    shown = read_setting("__config__.show") or ""
    matches = {name: re.search(pattern, shown) for name, pattern in _BUILT_WITH.items()}
    found = {name: match[1] for name, match in matches.items() if match}
    found["CUDA"] = read_setting("version.cuda")
    found["ROCm"] = read_setting("version.hip")
    cudnn = re.search(r"CUDNN_VERSION=([\d.]+)", shown)
    found["cuDNN"] = cudnn[1] if cudnn else None
    for name, version in packages.items():
        if re.fullmatch(r"nvidia-(cublas|cudnn)(-cu\d+)?", name):
            found["cuBLAS" if "cublas" in name else "cuDNN"] = version
    return {name: str(version) for name, version in found.items() if version}


def _packages() -> dict[str, str]:
    from importlib import metadata

    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        with contextlib.suppress(Exception):
            header = distribution.metadata
            found.setdefault(re.sub(r"[-_.]+", "-", header["Name"]).lower(), header["Version"])
    return dict(sorted(found.items()))


def _try_device(task: Task) -> DeviceTrial:
    """Launch a kernel. A build without kernels for this GPU imports with a mere warning."""
    import torch

    found: DeviceTrial = {}
    try:
        chosen = device.prepare(task)
        if chosen.type == "cuda":
            found["gpu"] = torch.cuda.get_device_name(chosen)
            found["capability"] = list(torch.cuda.get_device_capability(chosen))
            found["architectures"] = torch.cuda.get_arch_list()
        ones = torch.ones(8, 8, device=chosen)
        if float((ones @ ones + ones).sum()) != 576:
            raise RuntimeError("a matrix product gave a wrong result")
    except Exception as error:
        found["error"] = f"{type(error).__name__}: {error}".strip().splitlines()[0]
    return found

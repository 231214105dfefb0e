"""Run by path inside a new environment, on Python 3.8 or newer: does its torch work, and what is installed?"""

import importlib
import importlib.metadata
import json
import os
import re
import sys

# Imported on first use, such as an optimizer's first step. Compiling them now keeps that out of a first call.
LAZY_MODULES = ("numpy", "torch.profiler", "torch.utils.data", "torch._dynamo")


def main(answer_file: str, *companions: str) -> None:
    # By name, since only here and in a worker may torch be imported at all.
    torch = importlib.import_module("torch")
    total = float((torch.ones(2, 2) @ torch.ones(2, 2)).sum())
    if total != 8:
        sys.exit(f"RuntimeError: a product of two matrices of ones summed to {total}, not 8")
    for name in companions:  # one that was built for another torch or CUDA fails here
        importlib.import_module(name)
    for name in LAZY_MODULES:
        try:
            importlib.import_module(name)
        except Exception as error:
            print(f"Not compiled ahead: {name} ({error})")
    names = ((found.metadata["Name"], found.version) for found in importlib.metadata.distributions())
    answer = {
        "python": sys.executable,
        "python_version": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "torch_file": os.path.realpath(torch.__file__ or ""),
        "torch_version": str(torch.__version__),
        "packages": {re.sub(r"[-_.]+", "-", name).lower(): version for name, version in names if name},
    }
    with open(answer_file, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])

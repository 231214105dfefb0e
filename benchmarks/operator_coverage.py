"""Walks torch's public namespaces, and prints how much of each the sweep's table calls, and what it leaves out.

It needs torch alone: torchmatrix sweep --list | PYTHON benchmarks/operator_coverage.py
"""

import re
import sys

import torch

SPACES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")
# In-place twins, a backend's own entry points, and the parts of a backward pass or of quantized inference.
LEFT_OUT = re.compile(r"_$|^(_|cudnn|miopen|mkldnn|fbgemm|native_|quantized_|q_|sym_|batch_norm_|is_)|_copy$")


def main() -> None:
    called = set(re.findall(r"\w+", sys.stdin.read()))
    operators = {name.partition("::")[2].partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    for path in SPACES:
        space = sys.modules[path]
        names = [name for name in dir(space) if callable(getattr(space, name)) and not LEFT_OUT.search(name)]
        names = [name for name in names if name.islower() and (path != "torch" or name in operators)]
        names = [name for name in names if not _is_alias(getattr(space, name))]
        missing = [name for name in names if name not in called]
        print(f"{path}: {len(names) - len(missing)} of {len(names)}. Left out: {' '.join(missing)}")


def _is_alias(function: object) -> bool:
    return bool(re.search(r"Alias (for|of)|is deprecated", function.__doc__ or ""))


if __name__ == "__main__":
    main()

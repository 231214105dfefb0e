"""Compares small programs on real releases. Those that share their columns share one run."""

import sys
from pathlib import Path

FAULTS = Path(__file__).parents[1] / "data/faults"
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")
# Column 1 rounds otherwise in every Linear and Tanh, as another release might.
PRELUDE = """
import os, torch
from torch import nn
from torch.nn import functional as F
PLANT = os.environ["PLANT"] == "1"

class Off(torch.autograd.Function):
    forward = staticmethod(lambda context, x, factor: setattr(context, "factor", factor) or x.clone())
    backward = staticmethod(lambda context, gradient: (gradient * context.factor, None))

class Linear(nn.Linear):
    def forward(self, x):
        return F.linear(x.flip(-1), self.weight.flip(-1), self.bias) if PLANT else super().forward(x)

def train(net, steps=5, optimizer=None, rows=16):
    optimizer = optimizer or torch.optim.Adam(net.parameters(), 1e-2)
    for step in range(steps):
        optimizer.zero_grad()
        (net(torch.randn(rows, 32)) - 1).square().mean().backward()
        optimizer.step()
"""
WITH_CONSTANTS = """
import re
import sys
from torchmatrix.cli import main
from torchmatrix.questions.result import explaining, lockstep, sampling
lockstep._LIMIT_S = 600  # so that a slow machine takes as many steps
{}
sys.argv = sys.argv[3:]
main()
"""


def with_constants(command, assignments):
    command.launcher = [sys.executable, "-P", "-c", WITH_CONSTANTS.format(assignments)]


def compared(command, programs, *arguments, release="1.13.0", constants="", status=0):
    """Each program's answer, and its first divergence as kind, step, phase and module."""
    targets = [
        source if isinstance(source, Path) else command.write(f"{name}.py", PRELUDE + source)
        for name, source in programs.items()
    ]
    with_constants(command, constants)
    columns = ("--torch", release, *([] if "," in release else ["--vary", "env.PLANT=0,1"]))
    command.output = command("run", *targets, *columns, "--only", "result", *arguments, *ON_THE_CPU, status=status)
    results = command.read("run/results.json")
    command.answers = {each["case"]: each for each in results["answers"] if each["question"] == "result"}
    first = {
        each["case"]: tuple(each[name] for name in ("kind", "step", "phase", "module"))
        for each in reversed(results["divergences"])
        if each["kind"] != "random"
    }
    return {case: first.get(case, each["status"]) for case, each in command.answers.items()}

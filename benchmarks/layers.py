"""Answers on results for training as people run it, each beside the true one."""

import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.running import RELEASE, WORKLOADS, Row, Run, run_command
from torchmatrix.loading import load_findings
from torchmatrix.model.records import Observed
from torchmatrix.store.folder import RunFolder

_FOLDER = WORKLOADS / "layers"
_UNCHECKED = 3  # the exit status where nothing could be answered


class Trial(NamedTuple):
    program: str
    columns: str  # options that give them
    truth: str  # `same`, or the phase and the module
    variables: dict[str, str] | None = None


ON_THE_CPU = {
    "deep": Trial("deep_half", f"--torch {RELEASE} --vary env.PLANT=0,1", "forward 11.body.4"),
    "deep across releases": Trial("deep_half", f"--torch {RELEASE},2.8.0", "same"),
    "mask": Trial("optional_mask", f"--torch {RELEASE} --vary env.PLANT=0,1", "same"),
    "encoder": Trial("padded_encoder", f"--torch 1.13.0,{RELEASE}", "same"),
    "loader": Trial("loader_epochs", f"--torch {RELEASE},2.8.0", "same"),
}
ON_A_GPU = {
    "resnet": Trial("amp_resnet", "--vary env.PLANT=a,b", "same"),
    "resnet, eps": Trial("amp_resnet", "--vary env.PLANT=a,eps", "forward layer3.1.bn2"),
    "4 layers": Trial("llama", "--vary env.PLANT=a,b", "same", {"LAYERS": "4"}),
    "4 layers, sdpa and eager": Trial("llama", "--vary env.ATTENTION=sdpa,eager", "same", {"LAYERS": "4"}),
    "sharded": Trial("sharded", "--nproc 1 --vary env.PLANT=a,b", "same"),
    "sharded, beta": Trial("sharded", "--nproc 1 --vary env.PLANT=a,beta", "update 0.self_attn"),
    "pinned": Trial("pinned", "--vary env.PLANT=a,b", "same"),
    "graphs": Trial("graphed", "--vary env.PLANT=0,2", "same"),
    "graphs, gradient": Trial("graphed", "--vary env.PLANT=0,1", "backward 0"),
}
LLAMA = {
    "itself": Trial("llama", "--vary env.PLANT=a,b", "same"),
    "forward": Trial("llama", "--vary env.PLANT=a,forward", "forward model.layers.17.mlp.up_proj"),
    "backward": Trial("llama", "--vary env.PLANT=a,backward", "backward model.layers.5.self_attn.o_proj"),
}
_CURRENT = "--torch current --device cuda"


def on_the_cpu(scale: float) -> Iterator[Row]:
    return (answered(name, trial, "--device cpu --threads 1")[0] for name, trial in ON_THE_CPU.items())


def on_a_gpu(scale: float) -> Iterator[Row]:
    return (answered(name, trial)[0] for name, trial in ON_A_GPU.items())


def llama(scale: float) -> Iterator[Row]:
    plain = subprocess.check_output([sys.executable, _FOLDER / "llama.py"], env=os.environ | {"STEPS": "3"}, text=True)
    for name, trial in LLAMA.items():
        row, found = answered(f"22 layers, {name}", trial)
        yield row
        observed = next(each for each in RunFolder(found.path).records() if isinstance(each, Observed))
        yield "  GPU memory of a process", f"{observed.found['peak_bytes'] / int(plain.split()[-1]):.2f}x the program's"


def answered(name: str, trial: Trial, device: str = _CURRENT) -> tuple[Row, Run]:
    words = ("run", str(_FOLDER / f"{trial.program}.py"), *f"{trial.columns} {device} --only result".split())
    found = run_command(*words, statuses=(0, _UNCHECKED), **trial.variables or {})
    results = load_findings(found.path).results
    answer = next(each for each in results.answers if each.question == "result")
    said = next((f"{each.phase} {each.module}" for each in results.divergences if each.kind != "random"), answer.status)
    verdict = "right" if said == trial.truth else f"WRONG, not {trial.truth}"
    return (name, f"{verdict}, in {found.wall_s:.0f} s: {answer.summary}"), found

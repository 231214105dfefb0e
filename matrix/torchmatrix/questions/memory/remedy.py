"""Tries settings against a rise in memory, and writes the worst call as a script that prints its peak."""

import math
import re

from torchmatrix.model import units
from torchmatrix.model.findings import Experiment
from torchmatrix.model.results import MemoryChange
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions.base import Lab, Pair, Reproducer
from torchmatrix.questions.memory.comparing import WATCH, Sides, steps_to_repeat
from torchmatrix.questions.memory.leaks import growth
from torchmatrix.questions.memory.readings import usage
from torchmatrix.questions.remedies import Remedy, search, switches, variable
from torchmatrix.questions.reproducer import figures

# Settings that steer memory, and the calls that they are about.
_STEERS = {
    r"(mkldnn|cudnn)\.(enabled|benchmark)$|ONEDNN": "conv|lstm|gru|rnn|gelu|bfloat16",
    r"enable_(flash|mem_efficient|cudnn)_sdp|fastpath|FunctionMode": "attention|transformer",
    "ALLOC_CONF": "",
}
_ALLOCATORS = {
    "cpu": [variable("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")],
    "cuda": [variable("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")],
}
_CLOSED = 0.3  # of the change may be left
_MIB = 1 << 20
_PEAK = {
    True: [
        "torch.cuda.reset_peak_memory_stats()",
        "start = torch.cuda.memory_allocated()",
        "call()",
        "peak = torch.cuda.max_memory_allocated() - start",
    ],
    False: [
        'status = lambda name: int(open("/proc/self/status").read().split(name)[1].split()[0]) * 1024',
        'print(5, file=open("/proc/self/clear_refs", "w"), flush=True)  # resets the peak',
        'start = status("VmRSS:")',
        "call()",
        'peak = status("VmHWM:") - start',
    ],
}


def tried(lab: Lab, pair: Pair, sides: Sides, change: MemoryChange, is_leak: bool, calls: str) -> list[Experiment]:
    """Try each setting in the column alone, until one brings it near the baseline in two processes.

    Only those are tried that have to do with the case's `calls`.
    """
    steps = steps_to_repeat(sides, is_leak) if pair.is_program and not math.isinf(sides.steps) else None

    limit = change.base_bytes + _CLOSED * (change.column_bytes - change.base_bytes)

    def attempt(remedy: Remedy) -> Experiment:
        lab.tell(f"Experiment: {remedy.how}.")
        watched = lab.watch(pair.case, pair.column, remedy.applied(WATCH), steps)
        found = None if watched.error else usage(watched.reply["watched"]["memory"], watched.stamps_s)
        if found is None or not (is_leak or change.kind in found.peaks(sides.steps)):
            return remedy.tried(None, "It fails with that.")
        size = growth(found, found.steps[-1] - 1).bytes_a_step if is_leak else found.peaks(sides.steps)[change.kind]
        needs = f"leaks {units.size(size)} a step" if is_leak else f"needs {units.size(size)}"
        return remedy.tried(size <= limit, f"{pair.column} then {needs}.")

    def applies(remedy: Remedy) -> bool:
        changed = " ".join([*remedy.flags, *remedy.env, remedy.statement]).strip()
        return any(re.search(path, changed) and re.search(uses, calls or uses) for path, uses in _STEERS.items())

    suspects = [each for each in [*switches(lab, pair.sides), *_ALLOCATORS.get(lab.device, ())] if applies(each)]
    suspects.sort(key=lambda each: not any(path.endswith("dnn.enabled") for path in each.flags))
    return search(suspects, attempt, twice=True) if is_leak or change.kind != "growth" else []


def reproduced(lab: Lab, pair: Pair, call: RecordedCall, base_call: RecordedCall, on_device: bool) -> Reproducer | None:
    """Return a script, if it shows the change in both columns' environments."""
    ending = [*_PEAK[on_device], 'print(f"torch {torch.__version__}: a peak of {peak / 2**20:.1f} MiB")']
    if (found := figures(lab, pair, (base_call, call), ending, r"([\d.]+) MiB")) is None:
        return None
    before, after = round(found.before[0] * _MIB), round(found.after[0] * _MIB)
    shows = f"calls {call['operator']} alone: a peak of {units.size(after)}, not {units.size(before)}."
    return Reproducer(found.text, shows) if max(before, after) >= 1.2 * min(before, after) + 4 * _MIB else None

"""Tries settings against a rise in memory, and writes the worst call as a script that prints its peak."""

import math
import re
from collections.abc import Iterator

from torchmatrix.model import units
from torchmatrix.model.findings import Experiment
from torchmatrix.model.results import MemoryChange
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions import snippets
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.memory.comparing import WATCH, Sides, steps_to_repeat
from torchmatrix.questions.memory.readings import growth, usage
from torchmatrix.questions.remedies import Remedy, applying, experiment, switches

# Settings that steer memory, and the calls that they are about.
_STEERS = {
    r"(mkldnn|cudnn)\.(enabled|benchmark)$|ONEDNN": "conv|lstm|gru|rnn|gelu|bfloat16",
    r"enable_(flash|mem_efficient|cudnn)_sdp|fastpath|FunctionMode": "attention|transformer",
    "ALLOC_CONF": "",
}
_ALLOCATORS = {
    "cpu": [Remedy("variable", "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")],
    "cuda": [Remedy("variable", "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")],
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


def tried(lab: Lab, pair: Pair, sides: Sides, change: MemoryChange, is_leak: bool, calls: str) -> Iterator[Experiment]:
    """Try each setting in the column alone, until one brings it near the baseline in two processes.

    Only those are tried that have to do with the case's `calls`.
    """
    steps = steps_to_repeat(sides, is_leak) if pair.is_program and not math.isinf(sides.steps) else None

    def size(remedy: Remedy) -> int | None:
        watched = lab.watch(pair.case, pair.column, applying([remedy], WATCH), steps)
        found = None if watched.error else usage(watched.reply["watched"]["memory"], watched.stamps_s)
        if found is None:
            return None
        return growth(found, found.steps[-1] - 1).bytes_a_step if is_leak else found.peaks(sides.steps).get(change.kind)

    def applies(remedy: Remedy) -> bool:
        return any(re.search(path, remedy.path) and re.search(uses, calls or uses) for path, uses in _STEERS.items())

    suspects = [each for each in [*switches(lab, *pair.sides), *_ALLOCATORS.get(lab.device, ())] if applies(each)]
    for remedy in (
        sorted(suspects, key=lambda each: "dnn.enabled" not in each.path) if is_leak or change.kind != "growth" else ()
    ):
        lab.tell(f"Experiment: {remedy.how}.")
        limit = change.base_bytes + _CLOSED * (change.column_bytes - change.base_bytes)
        sizes = [size(remedy)]
        sizes += [size(remedy)] if sizes[0] is not None and sizes[0] <= limit else []
        if None in sizes:
            yield experiment([remedy], None, "It fails with that.")
            continue
        found = max(each or 0 for each in sizes)
        yield experiment(
            [remedy],
            found <= limit,
            f"{pair.column} then {'leaks' if is_leak else 'needs'} {units.size(found)}{' a step' * is_leak}.",
        )
        if found <= limit:
            return


def reproduced(
    lab: Lab, pair: Pair, call: RecordedCall, base_call: RecordedCall, on_device: bool
) -> tuple[str, str] | None:
    """Return a script and a sentence, if the script shows the change in both columns' environments."""
    columns = lab.column(pair.base), lab.column(pair.column)
    ending = [*_PEAK[on_device], 'print(f"torch {torch.__version__}: a peak of {peak / 2**20:.1f} MiB")']
    text = snippets.program(snippets.snippet(call, base_call, *columns), *columns, lab.device, ending)
    printed = (lab.ask(side, {"do": "inspect", "code": text}).get("printed", "") for side in pair.sides)
    sizes = [round(float(each) * _MIB) for text in printed for each in re.findall(r"([\d.]+) MiB", text)]
    if len(sizes) < 2 or max(sizes) < 1.2 * min(sizes) + 4 * _MIB:
        return None
    return (
        text,
        f"reproducer.py calls {call['operator']} alone: a peak of {units.size(sizes[1])}, not {units.size(sizes[0])}.",
    )

"""Turns what a process saw of Dynamo into counts and a time."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from torchmatrix.model.answers import Compiles, GraphBreak, Recompile
from torchmatrix.model.cases import Case
from torchmatrix.questions.base import step_at


def counted(case: Case, seen: Mapping[str, Any], stamps_s: Sequence[float]) -> Compiles | None:
    """Return None for a process that compiled nothing."""
    if not seen.get("events"):
        return None
    guards = [each["guard"] for each in seen["events"] if "guard" in each]
    counts = Counter((file, line, _gist(text)) for file, line, text in guards)
    texts = {(file, line, _gist(text)): text for file, line, text in reversed(guards)}
    return Compiles(
        graphs=seen["graphs"],
        gave_up=seen["gave_up"],
        cold_s=_seconds(seen["events"], stamps_s),
        breaks=tuple(
            GraphBreak(file=case.short_name(f) or None, line=line or None, reason=why)
            for f, line, why in seen["breaks"]
        ),
        recompiles=tuple(
            Recompile(file=case.short_name(key[0]) or None, line=key[1] or None, guard=texts[key], count=count)
            for key, count in counts.most_common()
        ),
        eager_frames=sum(each["is_eager"] for each in seen["events"]),
        skipped_cuda_graphs=seen["skipped_cuda_graphs"],
        kernels=seen["kernels"],
        phases_s=seen["phases_s"],
        by_process=tuple(map(tuple, seen.get("by_process", ()))),
        last_step=step_at(stamps_s, seen["events"][-1]["at_s"]),
        steps=len(stamps_s),
    )


def _gist(guard: str) -> str:
    return re.sub(r"\d+(\.\d+)?", "#", guard)


def _seconds(events: Sequence[Mapping[str, Any]], stamps_s: Sequence[float]) -> float:
    """Return the time of compiling. Backward passes and kernels are compiled later in the step, so its rest counts.

    So do the libraries that the compiler imports, which the program's clock leaves out.
    """
    by_step: dict[int, list[Mapping[str, Any]]] = {}
    for event in (each for each in events if not each["is_nested"]):
        by_step.setdefault(step_at(stamps_s, event["at_s"]), []).append(event)
    steady_s = [b - a for number, (a, b) in enumerate(itertools.pairwise(stamps_s), 2) if number not in by_step]
    total_s = 0.0
    for step, inside in by_step.items():
        own_s = sum(each["seconds"] for each in inside)
        to_its_end_s = (
            stamps_s[step - 1] - inside[0]["at_s"] - median(steady_s) if steady_s and step <= len(stamps_s) else 0
        )
        total_s += max(own_s, to_its_end_s) + sum(each["import_s"] for each in inside)
    return total_s

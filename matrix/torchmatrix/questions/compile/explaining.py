"""Finds which of the compiler's settings makes a compilation slower, or its counts worse."""

import math
from pathlib import Path
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.answers import Compiles
from torchmatrix.model.findings import Difference, Experiment
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.compile.facts import Compiled
from torchmatrix.questions.compile.timing import compile_once, is_large
from torchmatrix.questions.remedies import Remedy, compiler_defaults, compiler_switches, joined, search
from torchmatrix.store.folder import TRACES, file_name

_HELPS = 0.6  # of the change in time, on a log scale, may be left


def explain(lab: Lab, pair: Pair, before: Compiles, after: Compiles) -> dict[str, Any]:
    traces = [
        path for side, each in zip(pair.sides, (before, after), strict=True) for path in _traced(lab, pair, side, each)
    ]
    kernels = [Difference("generated kernels", str(before.kernels), str(after.kernels))] * (
        before.kernels != after.kernels
    )
    found: dict[str, Any] = {"traces": traces, "differences": kernels}
    base_s, column_s = before.cold_s or 0, after.cold_s or 0
    is_slower = bool(base_s) and column_s > base_s and is_large(base_s, column_s)
    has_worse_counts = bool(Compiled(before, after).worse)
    if not (is_slower or has_worse_counts) or pair.failures:
        return found

    def attempt(remedy: Remedy) -> Experiment:
        now = compile_once(lab, pair, pair.column, after, {"cold": not has_worse_counts}, remedy.applied())
        if now is None:
            return remedy.tried(None, "It fails with that.")
        said = f"{pair.column} then compiles {units.count(now.graphs, 'graph')} in {units.seconds(now.cold_s)}."
        if has_worse_counts:
            return remedy.tried(not Compiled(before, now).worse, said)
        return remedy.tried(math.log((now.cold_s or 1) / base_s) < _HELPS * math.log(column_s / base_s), said)

    defaults, said = compiler_defaults(lab, pair.sides), "No default of Dynamo or Inductor differs between the columns."
    if defaults:
        lab.tell(f"Trying the {units.count(len(defaults), 'default')} of Dynamo and Inductor that differ.")
        said = f"Putting back the compiler's {units.count(len(defaults), 'changed default')} does not undo it."
    groups = (defaults, compiler_switches(lab, pair.column) if has_worse_counts else [])
    tried = search([joined(each) for each in groups if each], attempt, twice=True)
    return found | {"answer": "" if defaults and tried[0].workaround else said, "experiments": tried}


def _traced(lab: Lab, pair: Pair, column: str, first: Compiles) -> list[str]:
    """Keep a column's TORCH_TRACE, in releases that write one."""
    folder = Path(lab.kept(f"{file_name(pair.case.id)}-{file_name(column)}-torch_trace"))
    if first.graphs:
        folder.mkdir(exist_ok=True)
        compile_once(lab, pair, column, first, {"trace": str(folder)}, {"trace": str(folder)})
    found = [f"{TRACES}/{folder.name}/{each.name}" for each in sorted(folder.glob("*.log"))]
    if first.graphs and not any(folder.iterdir()):
        folder.rmdir()
    return found

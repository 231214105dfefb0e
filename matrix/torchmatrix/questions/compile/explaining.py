"""Finds which of the compiler's defaults makes a compilation slower, or its counts worse."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.answers import Compiles
from torchmatrix.model.findings import Difference
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.compile.timing import compile_once, is_large
from torchmatrix.questions.remedies import COMPILER, Remedy, applying, changed_settings, experiment, narrowed
from torchmatrix.store.folder import TRACES, file_name

_HELPS = 0.6  # of the change in time, on a log scale, may be left


def explain(
    lab: Lab, pair: Pair, before: Compiles, after: Compiles, is_worse: Callable[[Compiles], bool]
) -> dict[str, Any]:
    traces = [
        path for side, each in zip(pair.sides, (before, after), strict=True) for path in _traced(lab, pair, side, each)
    ]
    kernels = [Difference("generated kernels", str(before.kernels), str(after.kernels))] * (
        before.kernels != after.kernels
    )
    found: dict[str, Any] = {"traces": traces, "differences": kernels}
    base_s, column_s = before.cold_s or 0, after.cold_s or 0
    is_slower = bool(base_s) and column_s > base_s and is_large(base_s, column_s)
    if not (is_slower or is_worse(after)) or any(map(pair.failure, pair.sides)):
        return found
    seen: dict[tuple[Remedy, ...], Compiles] = {}

    def helps(remedies: Sequence[Remedy]) -> bool | None:
        if (
            now := compile_once(lab, pair, pair.column, after, {"cold": not is_worse(after)}, applying(remedies))
        ) is None:
            return None
        seen[tuple(remedies)] = now
        return (
            not is_worse(now)
            if is_worse(after)
            else math.log((now.cold_s or 1) / base_s) < _HELPS * math.log(column_s / base_s)
        )

    suspects = changed_settings(lab, *pair.sides, COMPILER)
    if not suspects:
        return found | {"answer": "No default of Dynamo or Inductor differs between the columns."}
    lab.tell(f"Trying the {units.count(len(suspects), 'default')} of Dynamo and Inductor that differ.")
    culprits = narrowed(suspects, helps)
    if not (culprits and helps(culprits)):  # a second process must show it too
        said = f"Putting back the compiler's {units.count(len(suspects), 'changed default')} does not undo it."
        return found | {"answer": said, "experiments": [experiment(suspects, False, said)]}
    now = seen[tuple(culprits)]
    said = f"{pair.column} then compiles {units.count(now.graphs, 'graph')} in {units.seconds(now.cold_s)}."
    tried = experiment(culprits, True, said)
    return found | {"answer": f"Measured workaround: {tried.how}. {said}", "experiments": [tried]}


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

"""Finds the setting that restores a server's results."""

from collections.abc import Sequence
from typing import Any

from torchmatrix.model.answers import Divergence
from torchmatrix.model.findings import Experiment
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.remedies import Remedy, search, switches
from torchmatrix.questions.result.served.comparing import compare

_MOST_TRIED = 4  # each takes several runs of the load


def explain(lab: Lab, pair: Pair, divergences: Sequence[Divergence]) -> dict[str, Any]:
    def attempt(remedy: Remedy) -> Experiment:
        found = compare(lab, pair, remedy.applied())
        if found.doubt:
            return remedy.tried(None, "With that it fails, or cannot be compared.")
        still = bool(found.divergences)
        return remedy.tried(not still, "It still differs." if still else "The result is then the baseline's.")

    first = divergences[0]
    if first.phase == "output":
        return {"divergence": first, "answer": "No model's output differs, so look at the code around the models."}
    experiments = search(switches(lab, pair.sides)[:_MOST_TRIED], attempt) if pair.settings.experiments else []
    said = f"None of the {len(experiments)} settings that were tried restores it." * bool(experiments)
    said = f"The result is restored {experiments[-1].name}." if experiments and experiments[-1].workaround else said
    return {"divergence": first, "answer": said, "experiments": experiments}

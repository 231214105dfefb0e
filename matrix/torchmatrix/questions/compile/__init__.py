"""Does torch.compile do the same with it, as quickly?"""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from msgspec.structs import replace

from torchmatrix.model import units as units
from torchmatrix.model.answers import Compiles, Evidence, Status
from torchmatrix.model.cases import Case
from torchmatrix.model.results import Comparison as Comparison
from torchmatrix.model.results import Results as Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Finding, Lab, Pair, Question, Unchecked
from torchmatrix.questions.base import place as place
from torchmatrix.questions.compile import wording
from torchmatrix.questions.compile.counts import counted
from torchmatrix.questions.compile.explaining import explain
from torchmatrix.questions.compile.facts import Compiled, first_runs, own_phases_s
from torchmatrix.questions.compile.timing import cold_times, is_large, slower_by, warm_run


class Compile(Question[Compiled]):
    name = title = "compile"
    page = "docs/compilation.md"
    got_worse = "compiles worse", "compile worse"
    summary = staticmethod(wording.summary)

    def options(self, case: Case) -> Task:
        return {"watch": {"compiling": {}}}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return counted(case, reply.get("watched", {}).get("compiling", {}), stamps_s)

    def gather(self, lab: Lab, pair: Pair) -> Any:
        """Time each column with its caches filled, and from empty ones again where the first times differ much."""
        first = first_runs(pair)
        if not all(each.cold_s for each in first) or pair.failures:
            return {}
        cold = cold_times(lab, pair, first) if is_large(first[0].cold_s or 0, first[1].cold_s or 0) else None
        warm = [warm_run(lab, pair, side, each) for side, each in zip(pair.sides, first, strict=True)]
        return {"cold": cold, "warm": [each and each.cold_s for each in warm]}

    def find(self, pair: Pair, gathered: Any) -> Finding[Compiled]:
        before, after = both = _with_times(pair, gathered)
        adds = {"compiles": (compiled := [each for each in both if each.cold_s])}
        is_lost = any(pair.check(side).is_lost for side in pair.sides)
        if pair.failures and (is_lost or len(compiled) == 1 or not (compiled or pair.steps)):
            return Finding("unchecked", Unchecked("fails", pair.failures[0].column), adds=adds)
        slower = slower_by(*gathered["cold"]) if gathered.get("cold") else None
        facts = Compiled(before, after, slower)
        processes = (len(gathered["cold"][0]) if gathered.get("cold") else 1) + ("warm" in gathered)
        evidence = Evidence(steps=pair.steps, processes=processes)
        if facts.worse:
            return Finding("changed", facts, True, adds=adds, size=slower, evidence=evidence)
        status: Status = "changed" if facts.is_better else "same"
        return Finding(status, facts, adds=adds, evidence=evidence, is_unused=not compiled)

    def change(
        self, ends: Pair, of_ends: Finding[Compiled], pair: Pair, found: Finding[Compiled]
    ) -> bool | Finding[Compiled]:
        """Follow the counts where those changed between the ends, since the time moves in many releases."""
        if found.status == "unchecked" or not Compiled(*first_runs(ends)).worse:
            return super().change(ends, of_ends, pair, found)
        return bool(Compiled(*first_runs(pair)).worse)

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        return explain(lab, pair, *_with_times(pair, gathered))


def _with_times(pair: Pair, gathered: Mapping[str, Any]) -> list[Compiles]:
    found = []
    for at, each in enumerate(first_runs(pair)):
        cold_s = median(gathered["cold"][at]) if gathered.get("cold") else each.cold_s
        warm_s = gathered["warm"][at] if "warm" in gathered else None
        times: dict[str, Any] = {"cold_s": cold_s, "warm_s": warm_s, "phases_s": _phases_s(each, cold_s or 0)}
        found.append(replace(each, case=pair.case.id, column=pair.sides[at], **times))
    return found


def _phases_s(first: Compiles, cold_s: float) -> dict[str, float]:
    """Return the first run's phases as the same shares of a time that other processes may have given."""
    whole_s = max(first.cold_s or 0, sum(own_phases_s(first).values()))
    return {name: seconds * (cold_s / whole_s) for name, seconds in first.phases_s.items()}


QUESTION = Compile()

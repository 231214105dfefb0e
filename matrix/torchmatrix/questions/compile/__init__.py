"""Does torch.compile do the same with it, as quickly?"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.model import units
from torchmatrix.model.answers import Compiles
from torchmatrix.model.cases import Case
from torchmatrix.model.results import Comparison, Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Found, Lab, Pair, Question, place
from torchmatrix.questions.compile.counts import counted, never_ends
from torchmatrix.questions.compile.explaining import explain
from torchmatrix.questions.compile.timing import cold_times, compile_once, is_large, slower_by

_NOTHING = Compiles(graphs=0)


class Compile(Question):
    name = title = "compile"
    page = "docs/compilation.md"
    got_worse = "compiles worse", "compile worse"

    def options(self, case: Case) -> Task:
        return {"watch": {"compiling": {}}}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return counted(case, reply.get("watched", {}).get("compiling", {}), stamps_s)

    def gather(self, lab: Lab, pair: Pair) -> Any:
        """Time each column with its caches filled, and from empty ones again where the first times differ much."""
        first = _first_runs(pair)
        if not all(each.cold_s for each in first) or any(map(pair.failure, pair.sides)):
            return {}
        cold = cold_times(lab, pair, first) if is_large(first[0].cold_s or 0, first[1].cold_s or 0) else None
        warm = [compile_once(lab, pair, side, each, {}) for side, each in zip(pair.sides, first, strict=True)]
        return {"cold": cold, "warm": [each and each.cold_s for each in warm]}

    def answer(self, pair: Pair, gathered: Any, results: Results | None) -> Found:
        before, after = both = with_times(pair, gathered)
        adds = {"compiles": [each for each in both if each.cold_s]}
        failed = next((side for side in pair.sides if pair.failure(side)), None)
        if not adds["compiles"]:
            return (
                Found("unchecked", f"It fails in {failed} first.")
                if failed and not pair.steps
                else Found("same", "Unused.")
            )
        if failed and not all(each.cold_s for each in both):
            return Found("unchecked", f"It fails in {failed} first.", adds=adds)
        slower = slower_by(*gathered["cold"]) if gathered.get("cold") else None
        worse, better = list(_worse(before, after, slower)), list(_worse(after, before, slower and 1 / slower))
        endless = [f"It never stops recompiling in {each.column}." for each in both if never_ends(each)]
        if worse:
            return Found("changed", " ".join([*worse, *endless]), True, adds=adds, size=slower)
        times = f"{units.seconds(after.cold_s)} ({units.seconds(before.cold_s)} in {pair.base})"
        said = f"{_counts(after)}, compiled in {times}."
        if better:
            is_other = _counts(before) != _counts(after)
            how = [f"{pair.base} had {_counts(before)}."] * is_other
            how += [f"That is {units.factor(1 / slower)} faster."] if slower and slower < 1 else []
            return Found("changed", " ".join([said, *how, *endless]), adds=adds)
        lasting = [_recompiling(after)] if endless or after.gave_up else []
        return Found(
            "same", " ".join([said, *endless, *["Both columns give up."] * after.gave_up, *lasting]), adds=adds
        )

    def amend(self, results: Results, pairs: Sequence[Pair]) -> Results:
        """Say beside a ratio that only one of its columns runs compiled code."""
        runs_compiled = {(each.case, each.column): bool(each.graphs and not each.gave_up) for each in results.compiles}

        def amended(each: Comparison) -> Comparison:
            eager = [side for side in (each.base, each.column) if not runs_compiled.get((each.case, side))]
            if len(eager) != 1 or not each.counts:
                return each
            return replace(each, note=f"{eager[0]} does not run compiled code here. {each.note}".strip(), is_eager=True)

        return replace(results, comparisons=tuple(map(amended, results.comparisons)))

    def change(self, ends: Pair, of_ends: Found, pair: Pair, found: Found) -> bool | str:
        """Follow the counts where those changed between the ends, since the time moves in many releases."""
        if found.status == "unchecked" or not any(_worse(*_first_runs(ends))):
            return super().change(ends, of_ends, pair, found)
        return any(_worse(*_first_runs(pair)))

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        before, after = with_times(pair, gathered)
        return explain(lab, pair, before, after, lambda other: any(_worse(before, other, None)))


def with_times(pair: Pair, gathered: Mapping[str, Any]) -> list[Compiles]:
    found = []
    for at, each in enumerate(_first_runs(pair)):
        cold_s = median(gathered["cold"][at]) if gathered.get("cold") else each.cold_s
        warm_s = gathered["warm"][at] if "warm" in gathered else None
        found.append(replace(each, case=pair.case.id, column=pair.sides[at], cold_s=cold_s, warm_s=warm_s))
    return found


def _first_runs(pair: Pair) -> tuple[Compiles, Compiles]:
    stored = (pair.check(side).watched.get("compile") for side in pair.sides)
    before, after = (msgspec.convert(each, Compiles) if each else _NOTHING for each in stored)
    return before, after


def _worse(before: Compiles, after: Compiles, slower: float | None = None) -> Iterator[str]:
    # Where both never stop, the counts only tell how many steps each was given.
    is_comparable = not (never_ends(before) and never_ends(after))
    gives_up = after.gave_up and not before.gave_up
    if gives_up or (after.graphs > before.graphs and is_comparable) or (before.graphs and not after.graphs):
        yield f"{units.count(after.graphs, 'graph')}, not {before.graphs}{', and then it gives up' * gives_up}."
    known = {(each.file, each.line) for each in before.breaks}
    new = [each for each in after.breaks if (each.file, each.line) not in known]
    if new and len(after.breaks) > len(before.breaks):
        first = f"{place(new[0].file, new[0].line)}: {new[0].reason.rstrip('.')}"
        yield f"{units.count(len(new), 'new graph break')}. {first}."
    if sum(each.count for each in after.recompiles) > sum(each.count for each in before.recompiles) and is_comparable:
        yield _recompiling(after)
    if before.skipped_cuda_graphs is not None and (after.skipped_cuda_graphs or 0) > before.skipped_cuda_graphs:
        yield f"CUDA graphs are skipped {after.skipped_cuda_graphs} times, not {before.skipped_cuda_graphs}."
    if slower and slower > 1:
        times = f"{units.seconds(after.cold_s)}, not {units.seconds(before.cold_s)}"
        yield f"Compiling is {units.factor(slower)} slower: {times}."


def _recompiling(found: Compiles) -> str:
    return " ".join(
        f"{place(each.file, each.line)} recompiles {units.count(each.count, 'time')} on `{each.guard}`."
        for each in found.recompiles[:1]
    )


def _counts(found: Compiles) -> str:
    recompiles = sum(each.count for each in found.recompiles)
    more = [
        units.count(count, noun) for count, noun in ((len(found.breaks), "break"), (recompiles, "recompile")) if count
    ]
    return units.listed([units.count(found.graphs, "graph"), *more])


QUESTION = Compile()

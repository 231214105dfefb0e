"""Words what torch.compile did in two columns."""

from torchmatrix.model import units
from torchmatrix.model.answers import Compiles
from torchmatrix.questions.base import Pair, place
from torchmatrix.questions.compile.facts import Compiled, Worse, never_ends, recompiles


def summary(pair: Pair, facts: Compiled) -> str:
    before, after, slower = facts
    if not (before.cold_s or after.cold_s):
        return "Not used."
    endless = [f"It never stops recompiling in {each.column}." for each in (before, after) if never_ends(each)]
    if facts.gives_up and after.recompiles:
        ways = [way for way in facts.worse if way not in ("graphs", "recompiles")]
        return " ".join(
            [_giving_up(pair, facts), *(_worse(pair, facts, way) for way in ways), *_processes(before, after)]
        )
    if facts.worse:
        return " ".join([*(_worse(pair, facts, way) for way in facts.worse), *_processes(before, after), *endless])
    times = f"{units.seconds(after.cold_s)} ({units.seconds(before.cold_s)} in {pair.base})"
    said = [f"{_counts(after)}, compiled in {times}."]
    if facts.is_better:
        said += [f"{pair.base} had {_counts(before)}."] * (_counts(before) != _counts(after))
        said += [f"That is {units.factor(1 / slower)} faster."] if slower and slower < 1 else []
        return " ".join([*said, *endless])
    lasting = [_recompiling(after)] if endless or after.gave_up else []
    return " ".join([*said, *endless, *["Both columns reach the recompile limit."] * after.gave_up, *lasting])


def _giving_up(pair: Pair, facts: Compiled) -> str:
    return (
        f"{_recompiling(facts.after).removesuffix('.')}, reaches the recompile limit, and runs uncompiled from then on."
        f" That is {units.count(facts.after.graphs, 'graph')}, against {facts.before.graphs} in {pair.base}."
    )


def _worse(pair: Pair, facts: Compiled, way: Worse) -> str:
    before, after, slower = facts
    match way:
        case "graphs":
            limit = " It reaches the recompile limit, and runs uncompiled from then on." * facts.gives_up
            return f"It compiles {units.count(after.graphs, 'graph')}, against {before.graphs} in {pair.base}.{limit}"
        case "breaks":
            first, count = facts.new_breaks[0], units.count(len(facts.new_breaks), "new graph break")
            return f"{count}. {place(first.file, first.line)}: {first.reason.rstrip('.')}."
        case "recompiles":
            return _recompiling(after)
        case "CUDA graphs":
            skips = units.count(after.skipped_cuda_graphs or 0, "time")
            return f"CUDA graphs are skipped {skips}, against {before.skipped_cuda_graphs} in {pair.base}."
    times = f"{units.seconds(after.cold_s)}, against {units.seconds(before.cold_s)} in {pair.base}"
    return f"Compiling is {units.factor(slower or 1)} slower: {times}."


def _processes(before: Compiles, after: Compiles) -> list[str]:
    """Name the processes that have more graphs or breaks than they had."""
    known = {number: counts for number, *counts in before.by_process}
    worse = [str(n) for n, *counts in after.by_process if any(map(int.__gt__, counts, known.get(n, (0, 0))))]
    return [f"That is in process{'es' * (len(worse) > 1)} {units.listed(worse)}."] if worse else []


def _recompiling(found: Compiles) -> str:
    return " ".join(
        f"{place(each.file, each.line)} recompiles {units.count(each.count, 'time')} on `{each.guard}`."
        for each in found.recompiles[:1]
    )


def _counts(found: Compiles) -> str:
    counts = {"graph": found.graphs, "break": len(found.breaks), "recompile": recompiles(found)}
    return units.listed([units.count(count, noun) for noun, count in counts.items() if count or noun == "graph"])

"""Does it need more memory, or leak?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchmatrix.model import units as units
from torchmatrix.model.answers import Curves, Evidence
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Ended
from torchmatrix.model.results import Memory
from torchmatrix.model.results import MemoryChange as MemoryChange
from torchmatrix.model.results import Results as Results
from torchmatrix.portable.messages import Task
from torchmatrix.portable.names import OUT_OF_MEMORY
from torchmatrix.questions.base import Finding, Lab, Pair, Question, Unchecked
from torchmatrix.questions.base import over_steps as over_steps
from torchmatrix.questions.base import place as place
from torchmatrix.questions.memory import wording
from torchmatrix.questions.memory.comparing import WATCH, Sides, changes, confirm, sides_of
from torchmatrix.questions.memory.explaining import explain, explain_failure
from torchmatrix.questions.memory.leaks import Growth as Growth
from torchmatrix.questions.memory.readings import Usage as Usage
from torchmatrix.questions.memory.readings import usage


class MemoryQuestion(Question[Sides | Ended]):
    """Its facts are both columns' readings, or the failure of the one that ran out of memory."""

    name = title = "memory"
    page = "docs/memory.md"
    got_worse = "needs more memory", "need more memory"
    got_better = "needs less memory"
    summary = staticmethod(wording.summary)
    gather = staticmethod(confirm)

    def options(self, case: Case) -> Task:
        return WATCH

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return usage(reply.get("watched", {}).get("memory"), stamps_s)

    def find(self, pair: Pair, gathered: Any) -> Finding[Sides | Ended]:
        failures = pair.failures
        if len(failures) == 1 and OUT_OF_MEMORY.search(failures[0].message):
            is_worse = failures[0].column == pair.column
            return Finding("changed", failures[0], is_worse, evidence=Evidence(steps=pair.steps, processes=1))
        sides = sides_of(pair, gathered)
        if failures and not (pair.steps and sides):
            return Finding("unchecked", Unchecked("fails", failures[0].column))
        if sides is None:
            return Finding("unchecked", Unchecked("platform"))
        evidence = Evidence(steps=min(pair.steps, sides.steps_seen), processes=sides.processes)
        found = list(changes(pair, sides))
        adds: dict[str, Any] = {"memory": found, "curves": list(_curves(pair, sides)) if pair.is_program else []}
        worse, better = ([each for each in found if each.verdict == verdict] for verdict in ("more", "less"))
        if worse or better:
            sizes = (each.column_bytes / each.base_bytes for each in worse or better if each.base_bytes)
            return Finding("changed", sides, bool(worse), adds=adds, size=max(sizes, default=None), evidence=evidence)
        is_open = any(each.verdict == "inconclusive" for each in found)
        return Finding("unchecked" if is_open else "same", sides, adds=adds, evidence=evidence)

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        if pair.is_server:
            return {"answer": "A server's tensors are not followed. Explain a script that calls its model in a loop."}
        if failures := pair.failures:
            return explain_failure(lab, pair, failures[0]) if OUT_OF_MEMORY.search(failures[0].message) else {}
        sides = sides_of(pair, gathered)
        return explain(lab, pair, sides, list(changes(pair, sides))) if sides else {}


def figures(pair: Pair) -> Iterator[tuple[str, Memory]]:
    """Yield each column of a pair with the figures for its cell."""
    key = MemoryQuestion.name, *pair.key
    if (sides := sides_of(pair, pair.log.observed.get(key))) is None:
        return
    known = list(changes(pair, sides))
    for at, (usages, grown) in enumerate(zip(sides.usages, sides.growths(), strict=True)):
        kind = "allocated" if "allocated" in usages[0].peaks(1) else "host"
        found, start = sides.typical(kind)[at], sides.typical(kind)[at].peaks(1)
        on_host = sides.typical("host")[at]
        memory = Memory(
            **{f"{each.kind}_bytes": (each.base_bytes, each.column_bytes)[at] for each in known},
            start_bytes=start.get("allocated", start["host"]),
            step_bytes=max(found.up_to(f"{kind}_peak", min(sides.steps, found.steps[-1] - 1))[1:], default=None),
            mapped_bytes=on_host.mapped or None,
            helpers_bytes=max(on_host.up_to("helpers", sides.steps), default=0) or None,
            rise_bytes=grown.bytes_a_step if pair.is_program and not grown.is_leak else None,
            outside_bytes=found.outside or None,
            card_bytes=found.card or None,
        )
        yield pair.sides[at], memory


def _curves(pair: Pair, sides: Sides) -> Iterator[Curves]:
    for kind, title in (("host", "Peak on the host"), ("allocated", "Peak on the GPU")):
        both = dict(zip(pair.sides, sides.typical(kind), strict=True))
        last = int(min(sides.steps, *(each.steps[-1] for each in both.values())))
        series = {side: tuple(map(float, each.up_to(f"{kind}_peak", last))) for side, each in both.items()}
        if min(map(len, series.values())) > 2:
            yield Curves(
                case=pair.case.id, question="memory", title=f"{title}, by step", unit="bytes", series=series, last=last
            )


QUESTION = MemoryQuestion()

"""Does it compute the same?"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.outputs import Returned
from torchmatrix.model.answers import Divergence, Evidence
from torchmatrix.model.cases import Case
from torchmatrix.model.results import Comparison as Comparison
from torchmatrix.model.results import Output
from torchmatrix.model.results import Results as Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Finding, Lab, Pair, Question, Unchecked
from torchmatrix.questions.result import callables, programs, wording
from torchmatrix.questions.result.explaining import explain
from torchmatrix.questions.result.later_nan import later_nan, repeated
from torchmatrix.questions.result.lockstep import printed_lines
from torchmatrix.questions.result.observed import Compared, Limit
from torchmatrix.questions.result.served import comparing as served
from torchmatrix.questions.result.served import sentences
from torchmatrix.questions.result.served.explaining import explain as explain_server
from torchmatrix.questions.result.served.observed import ComparedAnswers

_TRIPS = ("different", "changed")


class Computed(NamedTuple):
    """What is found of a program."""

    compared: Compared
    changes: Sequence[Divergence]


class Result(Question[Returned | Computed]):
    name, title, words = "result", "results", _TRIPS
    page = "docs/results.md"
    got_worse = "gives a different result", "give a different result"
    got_better = "draws other random numbers"

    def options(self, case: Case) -> Task:
        return {"keep_printed": True}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return printed_lines(case, reply, stamps_s)

    def gather(self, lab: Lab, pair: Pair) -> Any:
        if pair.is_server:
            return served.compare(lab, pair)
        if not pair.is_program:
            return callables.look_closer(lab, pair)
        compared = programs.compare(lab, pair)
        if not _later_nan(pair, compared):
            return compared
        is_in_both, doubts = repeated(lab, pair)
        return replace(
            compared,
            is_nan_by_chance=is_in_both or bool(doubts),
            limits=[*compared.limits, *[Limit("nan in both")] * is_in_both],
            gaps=[*compared.gaps, *doubts],
        )

    def find(self, pair: Pair, gathered: Any) -> Finding[Returned | Computed]:
        if not pair.is_program:
            return (
                Finding("unchecked", Unchecked("fails", pair.failures[0].column))
                if pair.failures
                else _of_call(pair, gathered)
            )
        if pair.is_server:
            return _of_server(pair, msgspec.convert(gathered, ComparedAnswers))
        compared = msgspec.convert(gathered, Compared)
        divergences = [replace(each, **pair.names()) for each in (*compared.divergences, *_later_nan(pair, compared))]
        facts = Computed(compared, [each for each in divergences if each.kind != "random"])
        adds: dict[str, Any] = {"divergences": divergences, "curves": compared.curves}
        evidence = Evidence(
            steps=compared.steps,
            modules=compared.layers,
            of_modules=compared.of_layers,
            printed_lines=compared.lines,
            files=compared.files,
            processes=compared.processes,
        )
        if facts.changes:
            return Finding("changed", facts, True, _TRIPS, adds=adds, evidence=evidence)
        return Finding("unchecked" if compared.gaps else "same", facts, adds=adds, evidence=evidence)

    def summary(self, pair: Pair, facts: Returned | Computed) -> str:
        if isinstance(facts, Computed) and isinstance(facts.compared, ComparedAnswers):
            return sentences.summary(pair, facts.compared, facts.changes)
        return callables.summary(pair, facts) if isinstance(facts, Returned) else wording.summary(pair, *facts)

    def change(self, ends: Pair, of_ends: Finding[Any], pair: Pair, found: Finding[Any]) -> bool | Finding[Any]:
        """Follow a changed result, or else the other random stream that the ends have."""
        if of_ends.status == "changed":
            return super().change(ends, of_ends, pair, found)
        divergences = found.facts.compared.divergences if isinstance(found.facts, Computed) else ()
        return any(each.kind == "random" for each in divergences) or (found.status == "unchecked" and found)

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        if pair.case.is_test:
            return {"answer": "Its answer names the module. For a remedy, explain a script that calls that module."}
        divergences: Any = self.find(pair, gathered).adds["divergences"]
        if pair.is_server:
            return explain_server(lab, pair, divergences)
        return explain(lab, pair, gathered, divergences)


def of_first_runs(pair: Pair) -> Finding[Returned | Computed]:
    """Return what the first runs alone show, for a pair that was not asked this question."""
    return _of_call(pair, {})


def output_of(found: Finding[Returned | Computed]) -> Output:
    """Return a finding as the `output` of its pair's comparisons."""
    if found.status != "same":
        return "different" if found.status == "changed" else "unchecked"
    if isinstance(found.facts, Returned):
        return found.facts.output
    return "same" if isinstance(found.facts, Computed) and found.facts.compared.is_exact else "close"


def may_be_other_work(found: Finding[Returned | Computed]) -> bool:
    """Return whether a program prints something else, or takes other shapes, with no changed value to explain it."""
    kinds = {each.kind for each in found.facts.changes} if isinstance(found.facts, Computed) else set()
    return bool(kinds & {"text", "shape"}) and "value" not in kinds


def _of_call(pair: Pair, closer: Mapping[str, Any]) -> Finding[Returned | Computed]:
    found = callables.returned(pair, closer)
    if found.change:
        return Finding("changed", found, True, _TRIPS, adds={"divergences": [callables.divergence(pair, found.change)]})
    return Finding("unchecked" if found.doubt else "same", found)


def _of_server(pair: Pair, compared: ComparedAnswers) -> Finding[Returned | Computed]:
    facts = Computed(compared, [replace(each, **pair.names()) for each in compared.divergences])
    evidence = Evidence(steps=compared.steps, modules=compared.layers, of_modules=compared.of_layers)
    if facts.changes:
        return Finding("changed", facts, True, _TRIPS, adds={"divergences": facts.changes}, evidence=evidence)
    return Finding("unchecked" if compared.doubt else "same", facts, evidence=evidence)


def _later_nan(pair: Pair, compared: Compared) -> list[Divergence]:
    is_news = not compared.is_nan_by_chance and not any(each.kind == "nan" for each in compared.divergences)
    return [found] if is_news and (found := later_nan(pair)) else []


QUESTION = Result()

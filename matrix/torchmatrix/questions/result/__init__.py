"""Does it compute the same?"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.model.answers import Divergence, Evidence
from torchmatrix.model.cases import Case
from torchmatrix.model.results import Comparison, Output, Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Found, Lab, Pair, Question
from torchmatrix.questions.result import callables, programs, wording
from torchmatrix.questions.result.explaining import explain
from torchmatrix.questions.result.later_nan import later_nan, repeated
from torchmatrix.questions.result.lockstep import printed_lines
from torchmatrix.questions.result.observed import Compared, Limit

_TRIPS = ("different", "changed")
_IDENTICAL = "Identical"
_OTHER_WORK = "Its result changed, so it may have done other work, and no speed-up is claimed."


class Result(Question):
    name, title, words = "result", "results", _TRIPS
    page = "docs/results.md"
    got_worse = "gives a different result", "give a different result"
    got_better = "draws other random numbers"

    def options(self, case: Case) -> Task:
        return {"keep_printed": True}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return printed_lines(case, reply, stamps_s)

    def gather(self, lab: Lab, pair: Pair) -> Any:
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

    def answer(self, pair: Pair, gathered: Any, results: Results | None) -> Found:
        if not pair.is_program:
            output, note = callables.outcome(pair, gathered)
            if output == "different":
                return Found("changed", note, True, _TRIPS, adds={"divergences": [callables.divergence(pair, note)]})
            return Found("unchecked" if output == "unchecked" else "same", note or f"{_IDENTICAL}.")
        compared = msgspec.convert(gathered, Compared)
        divergences = [replace(each, **pair.names()) for each in (*compared.divergences, *_later_nan(pair, compared))]
        changes = [each for each in divergences if each.kind != "random"]
        adds: dict[str, Any] = {"divergences": divergences, "curves": compared.curves}
        said = wording.summary(pair, compared, changes)
        evidence = Evidence(
            steps=compared.steps, modules=compared.layers, of_modules=compared.of_layers, printed_lines=compared.lines
        )
        if changes:
            return Found("changed", said, True, _TRIPS, adds=adds, evidence=evidence)
        return Found("unchecked" if compared.gaps else "same", said, adds=adds, evidence=evidence)

    def amend(self, results: Results, pairs: Sequence[Pair]) -> Results:
        """Give the comparisons their output. A program that prints something else is not said to be faster."""
        answers = {(each.case, each.base, each.column): each for each in results.answers if each.question == self.name}
        kinds: dict[tuple[str, str, str], set[str]] = {key: set() for key in answers}
        for each in results.divergences:
            kinds[each.case, each.base, each.column].add(each.kind)
        programs_ = {case.id for case in results.cases if case.kind == "script"}

        def amended(each: Comparison) -> Comparison:
            if (answer := answers.get(key := (each.case, each.base, each.column))) is None:
                return each
            if (self.name, *key) not in pairs[0].log.observed:
                return each
            is_exact = answer.summary.startswith(_IDENTICAL)
            output: Output = {"changed": "different", "same": "same" if is_exact else "close"}.get(
                answer.status, "unchecked"
            )
            each = replace(each, output=output, output_note="" if is_exact else answer.summary)
            if each.case in programs_ and kinds[key] & {"text", "shape"} and "value" not in kinds[key] and each.counts:
                return (
                    replace(each, verdict="inconclusive", note=_OTHER_WORK, unlike=True, more_s=None)
                    if each.verdict == "faster"
                    else each
                )
            return each

        return replace(results, comparisons=tuple(map(amended, results.comparisons)))

    def change(self, ends: Pair, of_ends: Found, pair: Pair, found: Found) -> bool | str:
        """Follow a changed result, or else the other random stream that the ends have."""
        if of_ends.status == "changed":
            return super().change(ends, of_ends, pair, found)
        is_random = any(each.kind == "random" for each in found.adds.get("divergences", ()))  # type: ignore[attr-defined]
        return is_random or (found.summary if found.status == "unchecked" else False)

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        found = self.answer(pair, gathered, None)
        divergences: Any = found.adds.get("divergences", ())
        return explain(lab, pair, gathered, divergences)


def _later_nan(pair: Pair, compared: Compared) -> list[Divergence]:
    is_news = not compared.is_nan_by_chance and not any(each.kind == "nan" for each in compared.divergences)
    return [found] if is_news and (found := later_nan(pair)) else []


QUESTION = Result()

"""Puts what the search found for a counted question into versions and words."""

import math
from collections.abc import Iterator, Sequence

from torchmatrix.jobs.bisect.counted import AnswerProber
from torchmatrix.model.findings import CaseBisection, Probe, Step
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.units import listed
from torchmatrix.stats.search import Answer, Span


def counted_bisection(log: RunLog, ids: Sequence[str], prober: AnswerProber, answer: Answer) -> CaseBisection:
    has_sizes = prober.found(prober.ends).size is not None

    def step(span: Span) -> Step:
        size, between = prober.found(span).size, tuple(ids[span[0] + 1 : span[1]]) if span != prober.ends else ()
        return Step(
            good=ids[span[0]], bad=ids[span[1]], ratio=size, low=size, high=size, between=between, case=prober.case.id
        )

    def probe(order: int, index: int) -> Probe:
        level, name = answer.levels[index], ids[index]
        ratio = math.exp(level.centre) if level else None
        why = log.columns[name].message if log.column_failed(name) else prober.hidden.get(index, "")
        return Probe(version=name, order=order, ratio=ratio, low=ratio, high=ratio, message="" if level else why)

    probes = {index: probe(order, index) for order, index in enumerate(answer.levels)}
    return CaseBisection(
        case=prober.case.id,
        part=prober.part,
        outcome=answer.outcome,
        answer=" ".join(_sentences(ids, prober, answer, probes)),
        steps=tuple(step(found.span) for found in answer.steps),
        whole=step(prober.ends) if answer.whole else None,
        probes=tuple(probes[index] for index in sorted(probes)),
        has_sizes=has_sizes,
    )


def _sentences(ids: Sequence[str], prober: AnswerProber, answer: Answer, probes: dict[int, Probe]) -> Iterator[str]:
    of_ends = prober.found(prober.ends)
    if answer.whole is None:
        causes = [f"{each.version}: {each.message.rstrip('.')}." for each in probes.values() if each.message]
        yield from ["The two ends could not be compared.", *causes]
    elif answer.outcome == "no-change":
        yield f"{prober.case.id} is no worse in {ids[-1]} than in {ids[0]} ({prober.question.title}). {of_ends.summary}"
    elif not answer.steps:
        yield f"{prober.case.id} {prober.question.did(of_ends)} in {ids[-1]}, but in no single release by itself."
        yield of_ends.summary
    for low, high in (each.span for each in answer.steps):
        found = prober.found((low, high))
        when = f"{ids[high]}" if high - low == 1 else f"a release after {ids[low]}, up to {ids[high]}"
        yield f"Since {when}, {prober.case.id} {prober.question.did(found)}, compared with {ids[low]}. {found.summary}"
        for why in dict.fromkeys(probes[at].message for at in range(low + 1, high) if at in probes):
            hidden = [ids[at] for at in range(low + 1, high) if at in probes and probes[at].message == why]
            yield f"{listed(hidden)} could not be told: {why.rstrip('.')}."
    for low, high in answer.unresolved:
        yield f"A change may lie between {ids[low]} and {ids[high]}, unconfirmed."
    if prober.is_spent():
        yield "The budget ended the search."

"""Puts what the search found for a time into versions and words."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.analysis.outputs import compare_outputs
from torchmatrix.jobs.bisect.probing import Prober
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import CaseBisection, Probe, Step
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.units import listed
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Answer, Purpose, Span

# sought: what happened, and how its opposite is said
_WORDS = {
    "slowdown": ("slower", "faster"),
    "speedup": ("faster", "slower"),
    "cliff": ("as steep at its cliff", "flatter"),
}
_WORTH_SAYING = 0.25  # a share that the steps leave unexplained


def case_bisection(log: RunLog, columns: Sequence[Column], prober: Prober, answer: Answer) -> CaseBisection:
    sought, ids, case = prober.sought, [column.id for column in columns], prober.case.id

    def real(interval: Interval) -> Interval:
        return interval.mirrored() if sought == "speedup" else interval

    def step(purpose: Purpose, span: Span, interval: Interval) -> Step:
        share = interval.centre / answer.whole.centre if answer.whole and answer.whole.centre > 0 else None
        ratio, low, high = real(interval).ratios()
        is_exact = math.isfinite(interval.high) and purpose == "confirm"
        between = tuple(ids[span[0] + 1 : span[1]]) if purpose == "confirm" else ()
        ends: dict[str, Any] = {"good": ids[span[0]], "bad": ids[span[1]], "case": case}
        return Step(ratio=ratio, low=low, high=high, share=share if is_exact else None, between=between, **ends)

    probes = []
    for order, (index, level) in enumerate(answer.levels.items()):
        ratio, low, high = real(level).ratios() if level else (None, None, None)
        message = _trouble(log, case, ids[index])
        probes.append((index, Probe(version=ids[index], order=order, ratio=ratio, low=low, high=high, message=message)))
    steps = tuple(step("confirm", *found) for found in answer.steps)
    whole = step("ends", (0, len(ids) - 1), answer.whole) if answer.whole else None
    return CaseBisection(
        case=case,
        part=prober.part,
        outcome=answer.outcome,
        answer=" ".join(filter(None, _sentences(log, prober, ids, answer, steps, whole))),
        steps=steps,
        whole=whole,
        probes=tuple(probe for _, probe in sorted(probes, key=lambda entry: entry[0])),
    )


def with_shortcut(found: CaseBisection, on_call: CaseBisection, operator: str) -> CaseBisection:
    """Add the probes of the call on which a program's releases were searched."""
    inner = [replace(probe, message=probe.message or f"{operator} alone") for probe in on_call.probes[1:-1]]
    said = f"The releases were searched on its call of {operator}, and this pair was confirmed on the program."
    return replace(found, probes=(found.probes[0], *inner, found.probes[-1]), answer=f"{found.answer} {said}")


def with_advice(found: CaseBisection, steps: Sequence[Step], sought: str, tried_all: bool) -> CaseBisection:
    """Return the bisection with its followed-up steps, and what to do about them."""
    before = [
        f"--among left out {listed(step.left_out)}, any of which may be the first." for step in steps if step.left_out
    ]
    after = [f"{step.fixed_in} fixes what {step.bad} did." for step in steps if step.fixed_in]
    if steps and sought == "slowdown":
        unfixed = [step for step in steps if step.still_in and not step.fixed_in]
        after += [f"It is still in {listed(step.still_in)}." for step in unfixed[-1:]]
        after.append(f"The last good release to pin is {steps[0].good}.")
        if not tried_all and not all(step.fixed_in for step in steps):
            after.append("--find-fix downloads later releases to look for a fix.")
    return replace(found, steps=tuple(steps), answer=" ".join([found.answer, *before, *after]))


def _trouble(log: RunLog, case: str, column: str) -> str:
    if log.column_failed(column):
        return log.columns[column].message
    return next((end.message for end in log.ended.values() if (end.case, end.column) == (case, column)), "")


def _sentences(
    log: RunLog, prober: Prober, ids: Sequence[str], answer: Answer, steps: Sequence[Step], whole: Step | None
) -> list[str]:
    sought, case = prober.sought, prober.case.id
    unresolved = [f"{ids[low]} and {ids[high]}" for low, high in answer.unresolved]
    still_open = f"A change may lie between {', and between '.join(unresolved)}, unconfirmed." if unresolved else ""
    budget = "The budget ended the search." if prober.is_spent() else ""
    if answer.outcome in ("found", "range"):
        rest = 1 - sum(step.share or 1 for step in steps)
        spread = "The rest is spread over other releases." if rest > _WORTH_SAYING and not unresolved else ""
        return [*(_step_sentence(step, sought) for step in steps), spread, still_open, budget]
    if answer.outcome == "no-change":
        return [prober.remark or _no_change(answer, ids, sought, whole), _other_result(log, prober, ids)]
    if whole is None:
        causes = [f"{end}: {cause}." for end in (ids[0], ids[-1]) if (cause := _trouble(log, case, end))]
        return ["The two ends could not be compared.", *causes, prober.remark, budget]
    ends = f"{ids[-1]} is {_size(whole, sought)} {'than' if 'as ' not in _WORDS[sought][0] else 'as'} {ids[0]}"
    if answer.outcome == "gradual":
        return [f"{ends}, but no single release stands out: the change is gradual."]
    if answer.unresolved or len(answer.levels) > 2:
        return [f"{ends}, but no step was confirmed.", still_open, budget]
    advice = budget or "Try a quieter machine, --threads 1, or a larger --threshold or --timeout."
    return [f"The ends could be proven neither different nor the same: {_ratio(whole)}.", advice]


def _step_sentence(step: Step, sought: str) -> str:
    what = f"made {step.case} {_size(step, sought)}"
    share = (
        ""
        if not step.share
        else ": all of the change"
        if step.share > 0.95
        else f": {step.share:.0%} of the whole change"
    )
    if step.between:
        broken = ", ".join(step.between)
        return f"A release after {step.good}, up to {step.bad}, {what}{share}; {broken} could not be measured."
    return f"{step.bad} {what}, compared with {step.good}{share}."


def _size(step: Step, sought: str) -> str:
    assert step.ratio is not None
    factor = 1 / step.ratio if sought == "speedup" else step.ratio
    bound = "at least " if step.low is None or step.high is None else ""
    return f"{bound}{factor:.2f}x {_WORDS[sought][0]}"


def _ratio(step: Step) -> str:
    interval = f" ({step.low:.2f} to {step.high:.2f})" if step.low and step.high else ""
    return f"ratio {step.ratio:.2f}{interval}" if step.ratio else "no ratio"


def _no_change(answer: Answer, ids: Sequence[str], sought: str, whole: Step | None) -> str:
    assert whole is not None
    found = f"{ids[-1]} is {_WORDS[sought][1]} than" if answer.opposite else f"{ids[-1]} is the same as"
    scan = f"To find a change that was later undone, scan the range: run --torch {ids[0]}..{ids[-1]}"
    return f"No {sought}: {found} {ids[0]}, {_ratio(whole)}. {scan}."


def _other_result(log: RunLog, prober: Prober, ids: Sequence[str]) -> str:
    differs = compare_outputs(*log.check_pair(prober.case.id, ids[0], ids[-1]), prober.case.random)[0] == "different"
    return "Their results differ, though; --for result finds where." if differs else ""

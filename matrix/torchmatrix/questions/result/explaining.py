"""Follows a divergence to its line and call, and finds the default that restores the result."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.model.answers import Divergence
from torchmatrix.model.findings import Experiment
from torchmatrix.portable.compared import PROGRAM, CallCompared, StepCompared, update_of
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, place
from torchmatrix.questions.remedies import Remedy, changed_defaults, default, search, signatures, switches
from torchmatrix.questions.result import callables
from torchmatrix.questions.result.lockstep import FOLLOWER, LEADER, Plan, lockstep
from torchmatrix.questions.result.observed import Compared, Limit
from torchmatrix.questions.result.reproducing import reproduced
from torchmatrix.questions.result.trial import Trial
from torchmatrix.questions.result.wording import figure

_MOST_TRIED = 24
_ROUNDINGS, _COARSE_ROUNDINGS = 100, 2  # a single call is at fault beyond so many rounding errors


def explain(lab: Lab, pair: Pair, gathered: Any, divergences: Sequence[Divergence]) -> dict[str, Any]:
    first = next((each for each in divergences if each.kind != "random"), divergences[0])
    found: dict[str, Any] = {"divergence": first}
    if first.kind == "random":
        return found
    said: list[str] = []
    compared = msgspec.convert(gathered, Compared) if pair.is_program else Compared()
    layer = PROGRAM if first.module is None else first.module
    only = (layer, update_of(layer)) if Limit("sampled") in compared.limits else None
    plan = Plan(*pair.sides, shares_draws=compared.shares_draws, runs_on=False, only=only, is_apart=compared.is_apart)
    if pair.is_program and first.phase in ("forward", "backward", "update"):
        found, said = _located(lab, pair, plan, first)
    trial = Trial.showing(lab, pair, plan, first) if pair.settings.experiments and pair.is_program else None
    can_try = pair.settings.experiments and bool(trial or not pair.is_program)
    experiments = _tried(lab, pair, trial, trial.plan.steps if trial else None) if can_try else []
    if pair.settings.experiments and not can_try:
        said.append("No remedy was tried, as a second comparison does not show the change at the same place.")
    if experiments and experiments[-1].workaround:
        said.append(f"The result is restored {experiments[-1].name}.")
    elif experiments:
        said.append(f"No setting or default restores it, of {len(experiments)} that were tried.")
    return found | {"answer": " ".join(said), "experiments": experiments}


def _located(lab: Lab, pair: Pair, plan: Plan, first: Divergence) -> tuple[dict[str, Any], list[str]]:
    closer: Task = {
        "watch": {"lockstep": {"suspect": {"step": first.step, "module": first.module, "phase": first.phase}}}
    }
    seen = lockstep(lab, pair, plan._replace(steps=first.step, extra={LEADER: closer, FOLLOWER: closer}))
    last = seen.reports[-1] if seen.reports else (StepCompared(), StepCompared())
    leaders, followers = ([*(each.get("calls", ()))] for each in last)
    call = _culprit(leaders, followers, first)
    if seen.error or call is None:
        entered = last[1].get("entered")
        where = (
            {"file": pair.case.short_name(entered[0]), "line": entered[1], "operator": entered[2]} if entered else {}
        )
        located = replace(first, **where)
        at = f"It is reached from {place(located.file, located.line)}, in {located.operator}." if entered else ""
        hidden = "" if first.phase == "update" else "No single call in it shows the difference under a closer look."
        return {"divergence": located}, list(filter(None, [*_options(pair, *last), at, hidden]))
    located = replace(
        first, file=pair.case.short_name(call["file"]) or None, line=call["line"] or None, operator=call["operator"]
    )
    partner = next((each for each in leaders if each["key"] == call["key"] and each is not call), None)
    only = (
        "" if partner else f", which only {pair.base if any(each is call for each in leaders) else pair.column} makes"
    )
    said = [
        f"The call is {'the backward pass of ' * (call['phase'] == 'backward')}{call['operator']} "
        f"at {place(located.file, located.line)}{only}."
    ]
    errors = (partner.get("from_float64"), call.get("from_float64")) if partner else (None, None)
    if errors[0] is not None and errors[1] is not None:
        nearer = pair.sides[errors[1] < errors[0]]
        said.append(
            f"{nearer} is nearer to a float64 reference: "
            f"{figure(min(errors[0], errors[1]))} against {figure(max(errors[0], errors[1]))}."
        )
    made = (
        reproduced(lab, pair, call["call"], partner["call"], call["phase"])
        if partner and "call" in call and "call" in partner
        else None
    )
    return {"divergence": located, "reproducer": made}, said


def _options(pair: Pair, leader: StepCompared, follower: StepCompared) -> Iterator[str]:
    """Yield the options that an optimizer has otherwise in the update that differs."""
    groups = zip(leader.get("options", ()), follower.get("options", ()), strict=False)
    changed = {name: (old[name], new[name]) for old, new in groups for name in old if _differ(old[name], new.get(name))}
    for name, (old, new) in changed.items():
        what = "The learning rate" if name == "lr" else f"The optimizer's `{name}`"
        before, after = (f"{each:.6g}" if isinstance(each, float) else each for each in (old, new))
        yield f"{what} is {after} in {pair.column}, and {before} in {pair.base}."


def _differ(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return any(map(_differ, old, new))
    return isinstance(old, int | float) and isinstance(new, int | float) and not math.isclose(old, new, rel_tol=1e-6)


def _culprit(
    leaders: Sequence[CallCompared], followers: Sequence[CallCompared], first: Divergence
) -> CallCompared | None:
    """Return the first call that is wrong on sound inputs, or else the one that only one column makes before it."""

    def is_wrong(error: float | None, rounding: float) -> bool:
        allowed = (_COARSE_ROUNDINGS if rounding > 1e-4 else _ROUNDINGS) * rounding
        return (error or 0) > max(allowed, (first.error or 0) / 10)

    known = {each["key"] for each in followers}
    extra = [each for each in followers if each["error"] is None and each["phase"] == "forward"]
    lacking = [each for each in leaders if each["key"] not in known and each["phase"] == "forward"]
    if first.kind == "nan" and (odd := next((each for each in extra if not each["is_finite"]), None)):
        return odd
    for at, call in enumerate(followers):
        if call["phase"] == first.phase and is_wrong(call["error"], call["rounding"]):
            if not is_wrong(call["input_error"], call["rounding"]) and (first.phase == "forward" or not extra):
                return call
            earlier = [each for each in followers[:at] if any(each is one for one in extra)]
            return next(iter(earlier[-1:] or lacking), None)
    return next(iter(extra[-1:] or lacking[-1:]), None)


def _tried(lab: Lab, pair: Pair, trial: Trial | None, steps: int | None) -> list[Experiment]:
    """Try the defaults that differ, and then the back ends' switches, until one restores the result."""
    watched = lab.watch(
        pair.case, pair.column, {"watch": {"called": {}}}, steps if steps and steps <= pair.steps else None
    )
    called = watched.reply.get("watched", {}).get("called") or []
    before, after = (signatures(lab, side, called) for side in pair.sides)
    changed = [
        (path, *each) for path in called for each in changed_defaults(before.get(path) or {}, after.get(path) or {})
    ]
    suspects = [default(*each[:3]) for each in sorted(changed, key=lambda each: None in each[2:])]

    def attempt(remedy: Remedy) -> Experiment:
        still = trial.differs(remedy.applied()) if trial else callables.differs(lab, pair, remedy.applied())
        if still is None:
            return remedy.tried(None, "With that it fails, or cannot be compared where it differed.")
        return remedy.tried(not still, "It still differs." if still else "The result is then the baseline's.")

    return search([*suspects, *switches(lab, pair.sides)][:_MOST_TRIED], attempt)

"""Compares what a program computes in two columns, with the lightest watching that can tell."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from torchmatrix.model import units
from torchmatrix.model.answers import Curves, Divergence
from torchmatrix.portable.compared import OUTPUT, Draw, Key, StepCompared
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.curves import curves, outputs
from torchmatrix.questions.result.judging import Judged, Yardstick, judge, order_of
from torchmatrix.questions.result.lockstep import FOLLOWER, Lockstep, Plan, lockstep
from torchmatrix.questions.result.printed import Printed, compare_printed

# Two processes' times may agree by chance. With a faster clock in one, every printed number that holds a time varies.
_CLOCK_RATE = 3
_MAY_BE_DRAWS = 1e-4  # an error that other random numbers could have caused is at least this


class Compared(Struct, kw_only=True, omit_defaults=True):
    """What is stored of a comparison."""

    steps: int = 0
    tensors: int = 0
    lines: int = 0
    is_exact: bool = False
    largest: tuple[float, float] | None = None  # the largest error of an output, and the yardstick there
    divergences: list[Divergence] = []
    remarks: list[str] = []  # on what was not compared
    unchecked: str = ""
    shares_draws: bool = False
    rounding: float = 0.0
    is_nan_by_chance: bool = False  # one that a first run printed later on does not follow the column
    curves: list[Curves] = []


def compare(lab: Lab, pair: Pair) -> Compared:
    if not pair.steps and any(map(pair.failure, pair.sides)):
        return Compared(unchecked="It fails before its first step.")
    found, plan = _followed(lab, pair)
    if found.error and not any(map(pair.failure, pair.sides)):
        return Compared(unchecked=f"It failed while it was compared: {found.error[:300]}.")
    printed, rounding = compare_printed(*found.printed), _rounding(found.steps)
    are_tensors_exact = not any(any(each["errors"].values()) or each["odd"] for each in found.steps)
    again = None if are_tensors_exact and printed.is_exact else _disturbed(lab, pair, plan, found, rounding)
    if again and again.error and not any(map(pair.failure, pair.sides)):
        return Compared(unchecked=f"The yardstick could not be measured: {again.error[:300]}.")
    yardstick = Yardstick(again.steps if again else (), rounding)
    judged, steps = judge(found.steps, yardstick), len(found.steps) - (found.is_whole and pair.steps > 0)
    if again:
        printed = compare_printed(*found.printed, again.printed[1], steps if found.ran_on else math.inf)
    compared = Compared(
        steps=steps if pair.steps else 0,
        tensors=sum(len(each["errors"]) + len(each["odd"]) for each in found.steps),
        lines=printed.compared,
        is_exact=printed.is_exact and are_tensors_exact,
        largest=_largest(found.steps, yardstick),
        divergences=sorted(
            [*judged.divergences, *_of_outputs(found, printed, judged, steps), *_random(pair, found)], key=order_of
        ),
        remarks=list(_remarks(pair, found, judged, printed)),
        shares_draws=plan.shares_draws,
        rounding=rounding,
        curves=list(curves(pair, found.steps, again.steps if again else ())),
    )
    return _within_its_limits(pair, compared, found, judged)


def differs(lab: Lab, pair: Pair, plan: Plan) -> bool | None:
    """Return whether the columns still part under a plan; None where one of them fails."""
    found = lockstep(lab, pair, plan)
    if found.error:
        return None
    if any(kind == "nan" for step in found.steps for _, kind, _ in step["odd"]):
        return True
    again = _disturbed(lab, pair, plan, found, rounding := _rounding(found.steps))
    printed = compare_printed(*found.printed, again.printed[1], len(found.steps) if found.ran_on else math.inf)
    return bool(judge(found.steps, Yardstick(again.steps, rounding)).divergences) or printed.differs


def _followed(lab: Lab, pair: Pair) -> tuple[Lockstep, Plan]:
    """Follow the columns from the same seeds. Share their draws one by one only where their streams prove to differ."""
    light = Plan(*pair.sides)
    if _is_same_build(pair):
        return lockstep(lab, pair, light), light
    drew = False

    def is_in_doubt(step: StepCompared) -> bool:
        nonlocal drew
        drew = drew or step.get("drew", False)
        return drew and max(step.get("errors", {}).values(), default=0) > _MAY_BE_DRAWS

    first = lockstep(lab, pair, light, is_in_doubt)
    is_cut = bool(first.steps) and is_in_doubt(first.steps[-1])
    if not (is_cut or (drew and (compare_printed(*first.printed).differs or any(each["odd"] for each in first.steps)))):
        return first, light
    sharing, has_differed, count = light._replace(shares_draws=True), False, 0

    def has_not_helped(step: StepCompared) -> bool:
        nonlocal has_differed, count
        has_differed, count = has_differed or bool(step.get("random") or step.get("unmatched")), count + 1
        return count >= len(first.steps) and not has_differed

    shared = lockstep(lab, pair, sharing, has_not_helped)
    if has_differed and not shared.error:
        return shared, sharing
    return lockstep(lab, pair, light) if is_cut else first, light


def _is_same_build(pair: Pair) -> bool:
    return len({(pair.log.columns[side].build, pair.log.columns[side].commit) for side in pair.sides}) == 1


def _rounding(steps: Sequence[StepCompared]) -> float:
    """Return the rounding error of the coarsest dtype that the model computes in."""
    outputs = (each for step in steps[:3] for text, each in step["roundings"].items() if Key.of(text).role == OUTPUT)
    return max(outputs, default=0.0)


def _disturbed(lab: Lab, pair: Pair, plan: Plan, found: Lockstep, rounding: float) -> Lockstep:
    """Follow the baseline against itself, or the other column where the baseline alone has TF32 on."""
    column = pair.column if found.coarse[1] < found.coarse[0] and not plan.shares_draws else pair.base
    extra: dict[str, Task] = {FOLLOWER: {"clock_rate": _CLOCK_RATE}}
    again = lockstep(lab, pair, Plan(column, column, False, rounding, len(found.steps), found.ran_on, extra))
    return again if column == pair.base else again._replace(printed=(found.printed[0], found.printed[0]))


def _of_outputs(found: Lockstep, printed: Printed, judged: Judged, steps: int) -> Iterator[Divergence]:
    kinds = {each.kind for each in judged.divergences}
    if found.ended_first and not found.error and "shape" not in kinds:
        yield Divergence(kind="shape", step=steps, phase="output", detail=f"It ends sooner in {found.ended_first}")
    if not (printed.is_not_finite and "nan" in kinds) and (first := printed.divergence()):
        yield first


def _random(pair: Pair, found: Lockstep) -> Iterator[Divergence]:
    for number, draw in [(number, draw) for number, step in enumerate(found.steps, 1) for draw in step["random"]][:1]:
        yield Divergence(
            kind="random",
            step=0 if draw["phase"] == "start" else number,
            phase=draw["phase"],  # type: ignore[arg-type]
            module=draw["module"],
            operator=draw["operator"],
            file=pair.case.short_name(draw["file"]) or None,
            line=draw["line"] or None,
        )


def _remarks(pair: Pair, found: Lockstep, judged: Judged, printed: Printed) -> Iterator[str]:
    if judged.near_ties:
        yield f"In {units.count(judged.near_ties, 'call')} the largest output is another, on a near tie."
    for each in judged.isolated[:1]:
        sign = ", where an activation changed its sign" if found.steps[each.step - 1].get("crossed_zero") else ""
        yield f"A gradient was off by {each.error:.1g} in step {each.step}{sign}, and not in the steps after it."
    if blind := sorted(judged.blind - {"start"}):
        yield f"Not compared, as the baseline itself differs from process to process: {units.listed(blind)}."
    if printed.varying:
        yield f"{units.count(printed.varying, 'printed line')} varied in the baseline itself, in whole or in part."
    if pair.is_whole and not (found.is_whole or found.ran_on):
        yield "What it prints after those steps was not compared."


def _within_its_limits(pair: Pair, compared: Compared, found: Lockstep, judged: Judged) -> Compared:
    """Withdraw a divergence that draws may have caused which could not be shared, and a pass that compared nothing."""
    first = next((each for each in compared.divergences if each.kind != "random"), None)
    if first and first.kind in ("value", "text") and not _is_same_build(pair):
        earlier = found.steps[: max(1, first.step)]
        draws: list[Draw] = [each for step in earlier for each in step["unmatched"]]
        kept = [each for each in compared.divergences if each.kind not in ("value", "text")]
        if draws and first.phase not in ("start", "update"):
            where = f"{draws[0]['operator']}" + (f" in `{draws[0]['module']}`" if draws[0]["module"] else "")
            why = f"The draws of {where} cannot be shared, and the columns differ after them."
            why += " The start and the updates agree." * _updates_agree(found)
            return replace(compared, divergences=kept, unchecked=why)
        if (pair.case.nproc or 1) > 1 and compared.shares_draws and first.phase == "backward":
            why = "The gradients differ, and the other ranks' draws cannot be shared. Rank 0's forward pass agrees."
            return replace(compared, divergences=kept, unchecked=why)
        if first.phase == "input" and any(step["has_helpers"] for step in earlier):
            why = "The inputs differ, and draws in a loader's workers cannot be shared. With num_workers=0 they are."
            return replace(compared, divergences=kept, unchecked=why)
    if first is None and "forward" in judged.blind:
        return replace(compared, unchecked="The baseline's own outputs differ too much from process to process.")
    if first is None and not compared.tensors and not compared.lines:
        return replace(compared, unchecked="It calls no model and prints no result that repeats.")
    return compared


def _updates_agree(found: Lockstep) -> bool:
    errors = [error for step in found.steps for text, error in step["errors"].items() if Key.of(text).phase == "update"]
    return bool(errors) and median(errors) < _MAY_BE_DRAWS * 10


def _largest(steps: Sequence[StepCompared], yardstick: Yardstick) -> tuple[float, float] | None:
    key, error = max((each for step in steps for each in outputs(step)), key=lambda each: each[1], default=(None, 0.0))
    return (error, yardstick.noise(key)) if key and error else None

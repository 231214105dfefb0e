"""Compares what a program computes in two columns, with the lightest watching that can tell."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import DRAWN_FROM, GRADIENT, OUTPUT, PROGRAM, TRAINING, StepCompared, layer_of
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.curves import curves, outputs
from torchmatrix.questions.result.judging import IN_A_ROW, Judged, Noise, Step, judge, needs_noise, order_of
from torchmatrix.questions.result.leaving import FAST, Left, as_measured, settled
from torchmatrix.questions.result.lockstep import Lockstep, Plan, lockstep
from torchmatrix.questions.result.observed import Compared, Limit
from torchmatrix.questions.result.placing import placed

_NOISE_STEPS = 10  # for a median, where the program has so many
_MOST_NAMES = 20


def compare(lab: Lab, pair: Pair) -> Compared:
    if not pair.steps and any(map(pair.failure, pair.sides)):
        return Compared(gaps=[Limit("fails at once")])
    found = _followed(lab, pair)
    judged, left, again = _judged(lab, pair, found)
    if _is_likely_fault(found.steps) and not judged.divergences and not found.error:
        found = lockstep(lab, pair, found.plan)
        judged, left, again = _judged(lab, pair, found)
    return _summed_up(pair, found, judged, left, again)


def concluded(lab: Lab, pair: Pair, found: Lockstep) -> Compared:
    """Return what the steps that were followed show."""
    return _summed_up(pair, found, *_judged(lab, pair, found))


def _summed_up(pair: Pair, found: Lockstep, judged: Judged, left: Left, again: Lockstep | None) -> Compared:
    has_failed = any(map(pair.failure, pair.sides))
    if found.failure.get("has_stalled"):
        return Compared(gaps=[Limit("stalled", step=len(found.steps) + 1, text=found.error)])
    if found.error and not has_failed:
        return Compared(gaps=[Limit("failed", text=found.error[:300])])
    if (error := left.error or (again and again.error)) and not has_failed:
        return Compared(gaps=[Limit("noise failed", text=error[:300])])
    steps = len(found.steps) - (found.is_whole and pair.steps > 0)
    layers = {each.measured.part for each in judged.entries if each.measured.key.role == OUTPUT}
    agreeing = (each for each in outputs(judged.entries) if each.outcome == "agrees" and each.measured.error)
    closest = max(agreeing, key=lambda each: each.measured.error / each.tolerance, default=None)
    divergences = [
        *placed(pair, found, judged.divergences),
        *_of_outputs(found, left, judged, steps),
        *_random(pair, found),
    ]
    if pair.processes == 1 and len(found.numbers) < 2:
        divergences = [replace(each, process=each.process or 0) for each in divergences]
    compared = Compared(
        steps=pair.steps if found.is_whole or not pair.steps else steps,
        tensors=len(judged.entries),
        lines=left.printed.compared,
        files=left.written.compared,
        layers=len(layers - set(map(layer_of, judged.uncovered))),
        of_layers=len(layers),
        processes=found.processes,
        has_backward=any(each.measured.key.phase == "backward" for each in judged.entries),
        is_exact=left.printed.is_exact
        and left.written.is_exact
        and not any(each.measured.error for each in judged.entries),
        closest=closest and (closest.measured.error, closest.tolerance),
        divergences=sorted(divergences, key=order_of),
        limits=list(_limits(pair, found, judged, left)),
        shares_draws=found.plan.shares_draws,
        is_apart=found.plan.is_apart,
        peak_bytes=max(found.most("peak_bytes")),
        curves=list(curves(pair, [each["losses"] for _, each in found.reports], judged.entries)),
    )
    return _with_gaps(pair, compared, found, judged, left)


def _followed(lab: Lab, pair: Pair) -> Lockstep:
    """Follow the columns from the same seeds. Share their draws one by one only where their streams prove to differ."""
    if _is_same_build(pair):
        return lockstep(lab, pair, Plan(*pair.sides), _is_likely_fault)
    drew = is_cut = has_differed = False

    def is_in_doubt(steps: Sequence[Step], report: StepCompared) -> bool:
        nonlocal drew, is_cut
        drew = drew or report.get("drew", False)
        is_cut = drew and any(each.key.phase != "backward" for each in needs_noise(steps[-1]))
        return is_cut or _is_likely_fault(steps)

    first = lockstep(lab, pair, Plan(*pair.sides), is_in_doubt)
    if not (is_cut or (drew and not first.error and settled(lab, pair, first, needs_proof=False).differs)):
        return first

    def has_not_helped(steps: Sequence[Step], report: StepCompared) -> bool:
        nonlocal has_differed
        has_differed = has_differed or bool(report.get("random") or report.get("unmatched"))
        return (len(steps) >= len(first.steps) and not has_differed) or _is_likely_fault(steps)

    shared = lockstep(lab, pair, first.plan._replace(shares_draws=True), has_not_helped)
    if (has_differed and not shared.error) or shared.failure.get("has_stalled"):
        return shared
    return lockstep(lab, pair, first.plan, _is_likely_fault) if is_cut else first


def _is_likely_fault(steps: Sequence[Step], _: object = None) -> bool:
    """Return whether to stop and measure the noise first. In a large model, all layers after a fault would need turns.

    A parameter's gradient does not count, since many are zero but for rounding.
    """
    suspects = needs_noise(steps[-1]) if steps and steps[-1].is_sampled else ()
    return any(each.on_equal_inputs and not each.may_jump and each.key.role != GRADIENT for each in suspects)


def _is_same_build(pair: Pair) -> bool:
    return len({(pair.log.columns[side].build, pair.log.columns[side].commit) for side in pair.sides}) == 1


def _judged(lab: Lab, pair: Pair, found: Lockstep) -> tuple[Judged, Left, Lockstep | None]:
    """Judge the tensors and what leaves the program. The baseline's noise is measured only if something differs."""
    left, suspects = as_measured(pair, found), [needs_noise(step) for step in found.steps]
    is_broken = found.failure.get("has_stalled") or (found.error and not any(map(pair.failure, pair.sides)))
    if is_broken or not any(suspects):
        return judge(found.steps, Noise(), found.numbers), left if is_broken else settled(lab, pair, found), None
    last = max((number for number, each in enumerate(suspects, 1) if each), default=0)

    def is_settled(steps: Sequence[Step], _: StepCompared) -> bool:
        count = len(steps)
        if is_for_both or count < IN_A_ROW:
            return False
        is_due = count in (IN_A_ROW, _NOISE_STEPS) and any(suspects[:count])
        return count >= max(last, _NOISE_STEPS) or (
            is_due and bool(judge(found.steps[:count], Noise(steps)).divergences)
        )

    # The other column stands in where the baseline alone has TF32 on, whose noise would hide just that.
    leaders, followers = found.most("coarse")
    column = pair.column if followers < leaders and not found.plan.shares_draws else pair.base
    only = {each.part for step in suspects for each in step} if any(step.is_sampled for step in found.steps) else None
    is_for_both = left.differs and column not in found.repeats
    extra, runs_on = FAST if is_for_both else {}, found.ran_on and is_for_both
    shares_draws = any(each.key.role == DRAWN_FROM for step in suspects for each in step)
    plan = Plan(column, column, shares_draws, True, len(found.steps), runs_on, extra, only, found.plan.is_apart)
    again = lockstep(lab, pair, plan, is_settled)
    if is_for_both:
        found.repeats[column] = again
    measured_to = len(again.steps) if len(again.steps) < last and not again.error else None
    judged = judge(found.steps[:measured_to], Noise(again.steps), found.numbers)
    left = settled(lab, pair, found, needs_proof=not judged.divergences)
    return judged, left, again


def _of_outputs(found: Lockstep, left: Left, judged: Judged, steps: int) -> Iterator[Divergence]:
    kinds = {each.kind for each in judged.divergences}
    if found.ended_first and not found.error and "shape" not in kinds:
        yield Divergence(kind="shape", step=steps, phase="output", differs_in="steps", after=found.ended_first)
    yield from (each for each in left.divergences() if not (each.kind == "nan" and "nan" in kinds))


def _random(pair: Pair, found: Lockstep) -> Iterator[Divergence]:
    draws = [(number, draw) for number, (_, report) in enumerate(found.reports, 1) for draw in report["random"]]
    for number, draw in draws[:1]:
        yield Divergence(
            kind="random",
            step=0 if draw["phase"] == "start" else number,
            phase=draw["phase"],  # type: ignore[arg-type]
            module=draw["module"],
            operator=draw["operator"],
            file=pair.case.short_name(draw["file"]) or None,
            line=draw["line"] or None,
        )


def _limits(pair: Pair, found: Lockstep, judged: Judged, left: Left) -> Iterator[Limit]:
    if any(step.is_sampled for step in found.steps):
        yield Limit("sampled")
    met, compared = (each.total() for each in _in_threads(found))
    if compared < met:
        yield Limit("some threads", count=compared, of=met)
    if any(found.most("races")):
        yield Limit("races")
    if ties := judged.having("tie"):
        yield Limit("ties", count=len(ties))
    for each in judged.having("jumps")[:1]:
        yield Limit("jump", step=each.step, error=each.measured.error)
    if any(each.measured.key.phase in ("start", "input") for each in judged.having("varies")):
        yield Limit("inputs vary")
    yield from left.limits()
    if pair.is_whole and not (found.is_whole or found.ran_on):
        yield Limit("later lines")


def _with_gaps(pair: Pair, compared: Compared, found: Lockstep, judged: Judged, left: Left) -> Compared:
    """Withdraw a divergence that draws may have caused which could not be shared, and a pass without evidence."""
    first = next((each for each in compared.divergences if each.kind != "random"), None)
    if first and (gap := _unshared(pair, first, found)):
        kept = [each for each in compared.divergences if each.kind not in ("value", "text")]
        return replace(compared, divergences=kept, gaps=[gap])
    if first and _may_be_by_chance(first, found):
        return replace(compared, divergences=[], gaps=[Limit("trains in a thread")])
    if first is None and (names := list(dict.fromkeys(map(layer_of, judged.uncovered)))):
        layers = [each for each in names if each != PROGRAM]
        return replace(compared, gaps=[Limit("uncovered", tuple(layers[:_MOST_NAMES]), len(layers))])
    if first is None and (gaps := [*_not_followed(pair, found), *left.gaps()]):
        return replace(compared, gaps=gaps)
    if first is None and not (compared.tensors or compared.lines or compared.files):
        return replace(compared, gaps=[Limit("nothing to compare")])
    return compared


def _in_threads(found: Lockstep) -> tuple[Counter[str], Counter[str]]:
    """Return by class how many calls other threads made, and how many of those were compared."""
    met, compared = Counter[str](), Counter[str]()
    for name, counts in (each for _, report in found.reports for each in report.get("in_threads", {}).items()):
        met[name], compared[name] = met[name] + counts[0], compared[name] + counts[1]
    return met, compared


def _may_be_by_chance(first: Divergence, found: Lockstep) -> bool:
    """Return whether the order of threads may have caused a divergence. All draw from one generator."""
    if TRAINING in _in_threads(found)[0]:
        return first.kind in ("value", "text") or any(found.most("trains_in_thread"))
    return first.phase in ("start", "input") and any(found.most("trains_in_thread"))


def _not_followed(pair: Pair, found: Lockstep) -> Iterator[Limit]:
    # Which of a pool's workers get any work is a matter of chance.
    if found.is_uneven or (found.processes < pair.processes and not any(found.most("is_pooled"))):
        yield Limit("processes", count=min(found.processes, pair.processes - 1), of=pair.processes)
    met, compared = _in_threads(found)
    if TRAINING in met:
        yield Limit("trains in a thread")
    elif names := tuple(name for name in met if not compared[name]):
        yield Limit("threads", names)
    if names := tuple(dict.fromkeys(name for _, report in found.reports for name in report.get("unreadable", ()))):
        yield Limit("unreadable", names[:_MOST_NAMES], len(names))


def _unshared(pair: Pair, first: Divergence, found: Lockstep) -> Limit | None:
    if first.kind not in ("value", "text") or _is_same_build(pair):
        return None
    earlier = [report for _, report in found.reports[: max(1, first.step)]]
    draws = [each for report in earlier for each in report["unmatched"]]
    if draws and first.phase not in ("start", "update"):
        return Limit("unshared draws", tuple(filter(None, [draws[0]["module"]])), text=draws[0]["operator"])
    if first.phase == "input" and any(report["has_helpers"] for report in earlier):
        return Limit("unshared draws of workers")
    return None

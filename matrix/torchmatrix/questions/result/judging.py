"""Sets a follower's errors against the yardstick, and finds the first place of each kind of divergence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import GRADIENT, INPUT, INTO, LOSS, OUT_OF, OUTPUT, Key, StepCompared

_COARSE = 1e-4  # a dtype that rounds by more has 16 bits or fewer
# An error counts beyond so many times the yardstick. Kernels that differ only in their order of summation stay well
# inside that, and TF32 is well outside.
_MARGIN, _COARSE_MARGIN = 10, 4
_FEWEST_ROUNDINGS = 16  # the least yardstick of a fine dtype, for approximations of exp and the like
# Nothing is disturbed before a model's weights and inputs are made, so those get a fixed allowance.
_UNDISTURBED = 2e-4
_BLIND = 0.5  # a bound above this would let anything pass
# A ReLU near zero makes one step's gradients jump. A fault shows in so many of the next steps too.
_NEXT, _AGAIN = 3, 2
_GROSS = 0.2


class Beyond(NamedTuple):
    step: int
    key: Key
    error: float
    noise: float


def place_of(key: Key) -> Key:
    return key._replace(call="")


class Yardstick:
    """How far the baseline moves from itself, at each place, when it is disturbed by one rounding error."""

    def __init__(self, disturbed: Sequence[StepCompared], rounding: float) -> None:
        self._rounding = rounding
        self._noise: dict[Key, float] = defaultdict(float)
        for step in disturbed:
            for text, error in (*step["errors"].items(), *((text, 1.0) for text, _, _ in step["odd"])):
                place = place_of(Key.of(text))
                self._noise[place] = max(self._noise[place], error)

    def noise(self, key: Key) -> float:
        return self._noise.get(place_of(key), 0.0)

    def bound(self, key: Key, rounding: float) -> float:
        if max(rounding, self._rounding) > _COARSE and rounding:
            return _COARSE_MARGIN * max(self.noise(key), rounding)
        least = _UNDISTURBED if key.phase in ("start", "input") and rounding > 1e-10 else 0.0
        return max(least, _MARGIN * max(self.noise(key), _FEWEST_ROUNDINGS * rounding))


class Judged(NamedTuple):
    divergences: list[Divergence]
    isolated: list[Beyond]  # gradients that were off in a single step
    blind: set[str]  # the phases in which the baseline disagrees with itself too much to tell
    near_ties: int


def judge(steps: Sequence[StepCompared], yardstick: Yardstick) -> Judged:
    beyond = [list(_beyond(number, step, yardstick)) for number, step in enumerate(steps, 1)]
    counted, isolated = [], []
    for found in beyond:
        lasting = [each for each in found if each.key.phase != "backward" or _lasts(each, steps, beyond)]
        counted.append(found if any(each.key.phase == "backward" for each in lasting) else lasting)
        isolated += [each for each in found if each not in counted[-1]][:1]
    divergences = {each.kind: each for each in reversed(list(_odd(steps, yardstick)))}
    if first := next(filter(None, counted), None):
        divergences["value"] = _located(first, steps[first[0].step - 1])
    ties = sum(is_near for step in steps for _, is_near in step["ties"])
    return Judged(sorted(divergences.values(), key=order_of), isolated, _blind(steps, yardstick), ties)


def order_of(divergence: Divergence) -> tuple[int, int]:
    return divergence.step, ("start", "input", "forward", "backward", "update", "output").index(divergence.phase)


def _beyond(number: int, step: StepCompared, yardstick: Yardstick) -> Iterator[Beyond]:
    near_ties = {text for text, is_near in step["ties"] if is_near}
    for text, error in step["errors"].items():
        key = Key.of(text)
        if error > yardstick.bound(key, step["roundings"][text]) and not (
            text in near_ties and not step["roundings"][text]
        ):
            yield Beyond(number, key, error, yardstick.noise(key))


def _lasts(found: Beyond, steps: Sequence[StepCompared], beyond: Sequence[Sequence[Beyond]]) -> bool:
    """Return whether a gradient's error is more than a ReLU's jump: it is gross, or repeats, or no sign has changed."""
    later = [at for at in range(found.step, len(steps)) if steps[at]["errors"].get(found.key.text)][:_NEXT]
    again = sum(any(each.key == found.key for each in beyond[at]) for at in later)
    is_alone = not later and not steps[found.step - 1].get("crossed_zero")
    return again >= _AGAIN or found.error > _GROSS or is_alone


def _located(found: Sequence[Beyond], step: StepCompared) -> Divergence:
    first = found[0]
    if first.key.phase == "backward":
        first = _backward_culprit([each for each in found if each.key.phase == "backward"])
    is_choice = not step["roundings"][first.key.text] and any(text == first.key.text for text, _ in step["ties"])
    return _divergence(
        "value",
        first.step,
        first.key,
        error=first.error,
        noise=first.noise,
        detail="It chooses another index, and not on a near tie" * is_choice,
    )


def _backward_culprit(found: Sequence[Beyond]) -> Beyond:
    """Return the error of the innermost module that is given a sound gradient, and has or passes on a wrong one."""
    given_wrong = {each.key.module for each in found if each.key.role == INTO}
    own = [each for each in found if each.key.role in (OUT_OF, GRADIENT) and each.key.module not in given_wrong]
    # A tensor's gradient arrives at once for all modules around it, so the first one is refined downwards.
    best = next(iter(own), None)
    for each in own:
        if best and _is_inside(each.key.module, best.key.module) and each.key.role == best.key.role:
            best = each
    if best and not any(
        each.key.role == INTO and _is_inside(each.key.module, best.key.module) for each in found[: found.index(best)]
    ):
        return best
    first = found[0]
    around = first.key.module
    while around in given_wrong and around:
        around = around.rpartition(".")[0]
    return first._replace(key=first.key._replace(module=around, role=INTO))


def _is_inside(inner: str, outer: str) -> bool:
    return inner != outer and (not outer or inner.startswith(f"{outer}."))


def _odd(steps: Sequence[StepCompared], yardstick: Yardstick) -> Iterator[Divergence]:
    for number, step in enumerate(steps, 1):
        for text, kind, detail in step["odd"]:
            # Under a loss scaler, float16 gradients overflow by design, and the update is then left out.
            overflows = kind == "nan" and Key.of(text).phase == "backward" and 2**-10 in step["roundings"].values()
            if yardstick.noise(Key.of(text)) < 1 and not overflows:
                yield _divergence(kind, number, Key.of(text), detail=detail)


def _divergence(kind: Any, number: int, key: Key, **more: Any) -> Divergence:
    """Return the divergence at a key. An inner module's wrong input was made by the code around it."""
    module: str | None = key.module.rpartition(".")[0] if (key.phase, key.role) == ("forward", INPUT) else key.module
    is_parameter = key.role not in (INPUT, OUTPUT, LOSS, INTO, OUT_OF)
    parameter = ".".join(filter(None, [key.module, key.item])) if is_parameter else None
    phase: Any = key.phase
    if key.role == LOSS:
        module, more["detail"] = None, more.get("detail") or "It is the loss that differs"
    return Divergence(
        kind=kind, step=0 if phase == "start" else number, phase=phase, module=module, parameter=parameter, **more
    )


def _blind(steps: Sequence[StepCompared], yardstick: Yardstick) -> set[str]:
    counts: dict[str, list[bool]] = defaultdict(list)
    for text, rounding in {text: each for step in steps for text, each in step["roundings"].items()}.items():
        counts[Key.of(text).phase].append(yardstick.bound(Key.of(text), rounding) > _BLIND)
    return {phase for phase, each in counts.items() if 2 * sum(each) > len(each)}

"""Decides from measured errors which layers agree, which differ, and which could not be told. It has no I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import (
    ARGUMENT,
    CHANGE,
    GRADIENT,
    LOSS,
    OUTPUT,
    PHASES,
    PROGRAM,
    STATE,
    Key,
    Measured,
    layer_of,
)

# An error counts beyond so many times what one rounding of the layer's inputs does. Kernels that differ only in their
# order of summation stay inside that, and TF32 is far outside.
MARGIN = 4
_UNDISTURBED = 2e-4  # nothing is disturbed before a model's first weights and its inputs are made
_FLOAT64 = 1e-10  # a least tolerance below this is float64's, which needs no such allowance
_BLIND = 0.5  # a tolerance above this would let anything pass
_FEW_ELEMENTS = 64  # may all be near zero by chance, and their error is then not in proportion
# A ReLU near zero makes one step's gradient jump. A fault is larger than that, or shows so many times in a row.
_GROSS, IN_A_ROW = 0.2, 3

Outcome = Literal["agrees", "differs", "jumps", "tie", "varies", "unexplained", "untold"]
Place = tuple[str, Key]


class Step(NamedTuple):
    """What the follower measured in one step."""

    measured: Sequence[Measured] = ()
    is_sampled: bool = False  # only some layers were given the leader's tensors
    overflows: bool = False  # the leader has a float16 gradient that is not finite, as a loss scaler intends


class Entry(NamedTuple):
    step: int
    measured: Measured
    outcome: Outcome
    tolerance: float
    noise: float


class Judged(NamedTuple):
    divergences: list[Divergence]  # the first of each kind
    entries: list[Entry]
    uncovered: list[str]  # the parts that were neither seen to agree nor to differ

    def having(self, outcome: Outcome) -> list[Entry]:
        return [each for each in self.entries if each.outcome == outcome and not each.measured.key.channels]


def place_of(measured: Measured) -> Place:
    return measured.part, measured.key._replace(call="")


def is_within_rounding(measured: Measured) -> bool:
    """Return whether a tensor agrees at any tolerance. Then it does not matter how near its inputs were."""
    return not measured.odd and measured.error <= measured.least


def needs_noise(step: Step) -> list[Measured]:
    """Return what can be judged only against the baseline's own noise."""
    beyond = (each for each in step.measured if not is_within_rounding(each) and not _is_excused(each, step))
    return [each for each in beyond if each.on_equal_inputs or each.odd or not step.is_sampled]


class Noise:
    """How far each tensor of the baseline moves when its layer's inputs move by one rounding error."""

    def __init__(self, disturbed: Sequence[Step] = ()) -> None:
        self._at = {(number, each.key): each for number, step in enumerate(disturbed, 1) for each in step.measured}
        by_place: dict[Key, list[Measured]] = defaultdict(list)
        for each in self._at.values():
            by_place[place_of(each)[1]].append(each)
        self._usual = {
            key: (median(each.error for each in found), median(each.error * each.norm for each in found))
            for key, found in by_place.items()
        }

    def of(self, step: int, measured: Measured) -> float:
        """Return the noise in that step, or the median of all steps if that is more. One jump widens no other step."""
        relative, absolute = self._usual.get(place_of(measured)[1], (0.0, 0.0))
        usual = absolute / measured.norm if measured.size < _FEW_ELEMENTS and measured.norm else relative
        return max(usual, own.error if (own := self._at.get((step, measured.key))) else 0.0)

    def is_odd(self, step: int, measured: Measured) -> bool:
        return bool((own := self._at.get((step, measured.key))) and own.odd)


def judge(steps: Sequence[Step], noise: Noise, processes: Mapping[str, int] = {}) -> Judged:
    entries = [_entry(number, each, step, noise) for number, step in enumerate(steps, 1) for each in step.measured]
    by_place: dict[Place, list[int]] = defaultdict(list)
    for at, each in enumerate(entries):
        by_place[place_of(each.measured)].append(at)
    for found in by_place.values():
        for at in _lasting(entries, found):
            entries[at] = entries[at]._replace(outcome="differs")
    # Small channels can add a finding. Whether a layer is covered rests on its whole tensors.
    by_place = {place: found for place, found in by_place.items() if not place[1].channels}
    first = {_kind(each.measured): each for each in reversed(entries) if each.outcome == "differs"}
    uncovered = (part for (part, _), found in by_place.items() if not _is_told([entries[at] for at in found]))
    found_first = (_divergence(each, processes.get(each.measured.key.process, 0)) for each in first.values())
    return Judged(sorted(found_first, key=order_of), entries, list(dict.fromkeys(uncovered)))


def order_of(divergence: Divergence) -> tuple[int, int]:
    return divergence.step + (divergence.phase == "start"), PHASES.index(divergence.phase)


def _entry(number: int, measured: Measured, step: Step, noise: Noise) -> Entry:
    own_noise, is_first = noise.of(number, measured), measured.key.phase in ("start", "input")
    tolerance = max(measured.least, MARGIN * own_noise, _UNDISTURBED * (is_first and measured.least > _FLOAT64))
    outcome = _outcome(measured, step, tolerance, noise.is_odd(number, measured))
    return Entry(number, measured, outcome, tolerance, own_noise)


def _outcome(measured: Measured, step: Step, tolerance: float, is_odd_by_itself: bool) -> Outcome:
    if is_within_rounding(measured):
        return "agrees"
    if _is_excused(measured, step):
        return "untold"
    if measured.is_tie and not measured.odd:
        return "tie"
    if measured.odd and not is_odd_by_itself:
        return (
            "untold" if measured.odd == "infinite" and step.is_sampled and not measured.on_equal_inputs else "differs"
        )
    if step.is_sampled and not measured.on_equal_inputs:
        return "untold"
    if measured.error <= tolerance or measured.odd:
        # A gradient that is zero but for rounding, as a bias's before a norm, has no digits to compare.
        return "varies" if tolerance > _BLIND and measured.key.role in (ARGUMENT, OUTPUT, STATE) else "agrees"
    if not measured.on_equal_inputs:
        return "unexplained"
    # Channels may be small because few of their elements are not zero, and then one of them can make any error.
    may_jump = measured.key.channels or (measured.may_jump and measured.error <= _GROSS)
    return "jumps" if may_jump else "differs"


def _is_excused(measured: Measured, step: Step) -> bool:
    return step.overflows and measured.key.phase == "backward"


def _lasting(entries: Sequence[Entry], found: Sequence[int]) -> Iterator[int]:
    """Yield the jumps at one place that begin a run of them over several steps."""
    run: dict[int, int] = {}
    agreeing = {entries[at].step for at in found if entries[at].outcome == "agrees"}
    jumping = {entries[at].step: at for at in reversed(found) if entries[at].outcome == "jumps"}
    for step in sorted(agreeing | jumping.keys()):
        run = {**run, step: jumping[step]} if step in jumping else {}
        if len(run) == IN_A_ROW:
            yield next(iter(run.values()))


def _is_told(entries: Sequence[Entry]) -> bool:
    """Return whether one place's entries settle it."""
    key, outcomes = entries[0].measured.key, [each.outcome for each in entries]
    if key.role == CHANGE and len(outcomes) > 1 and outcomes[0] == "agrees":
        del outcomes[0]  # Adam's first update is the same for any betas
    told = {
        "agrees",
        "tie",
        *["varies"] * (key.phase in ("start", "input")),
    }  # those are taken over, so layers are told
    return "differs" in outcomes or ("unexplained" not in outcomes and not told.isdisjoint(outcomes))


def _kind(measured: Measured) -> Any:
    return {"": "value", "nan": "nan", "infinite": "nan"}.get(measured.odd, "shape")


def _divergence(entry: Entry, process: int) -> Divergence:
    """Charge a parameter to its own module, and any other tensor to the code that computed it."""
    measured, key = entry.measured, entry.measured.key
    is_parameter, phase = key.role in (STATE, GRADIENT, CHANGE), key.phase
    maker = None if measured.part == PROGRAM else layer_of(measured.part)
    figures: Any = {"error": measured.error, "noise": entry.noise, "tolerance": entry.tolerance}
    return Divergence(
        kind=_kind(measured),
        step=entry.step - (phase == "start"),  # a model's first call may come after any number of steps
        phase=phase,  # type: ignore[arg-type]
        process=process,
        module=key.module if is_parameter or phase == "input" else maker,
        parameter=".".join(filter(None, [key.module, key.item])) if is_parameter else None,
        differs_in=measured.odd or key.channels or "index" * (measured.is_tie is not None),
        elements=measured.size,
        is_loss=key.role == LOSS,
        call=int(key.call) if key.role == OUTPUT and key.call.isdigit() else 0,
        before=measured.before,
        after=measured.after,
        **({} if measured.odd else figures),
    )

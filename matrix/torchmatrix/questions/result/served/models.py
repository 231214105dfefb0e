"""Compares what a server's models return. A call is paired by its inputs, whichever thread or worker made it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import least_tolerance
from torchmatrix.portable.served import ModelCall, Sketched
from torchmatrix.portable.tolerances import tolerance
from torchmatrix.questions.base import step_at
from torchmatrix.questions.result.printed import MARGIN

_EXACT = 1e-12  # of a sketch, which is made in float64
_BLIND = 0.5  # a tolerance above this would let anything pass
Tensors = Mapping[str, Sketched]


class Paired(NamedTuple):
    old: ModelCall
    new: ModelCall
    error: float  # infinite for another shape, dtype or count of NaNs

    @property
    def model(self) -> str:
        return self.new["model"]

    @property
    def floor(self) -> float:
        """The error that is always put down to rounding, which adds up along a whole model."""
        return max(tolerance("float32"), least_tolerance(max(self.old["rounding"], self.new["rounding"])))


def paired(base: Sequence[ModelCall], column: Sequence[ModelCall]) -> list[Paired]:
    """Pair each call with the nearest in output among those on the same inputs, since a model may keep a state."""
    alike: dict[Any, list[ModelCall]] = defaultdict(list)
    for call in base:
        alike[_signature(call)].append(call)
    found: list[Paired] = []
    for new in sorted((each for each in column if each["outputs"]), key=lambda each: each["at_s"]):
        partners = [old for old in alike[_signature(new)] if _has_same_inputs(old, new)]
        pairs = (Paired(old, new, error(old["outputs"], new["outputs"])) for old in partners)
        found += filter(None, [min(pairs, key=lambda each: (each.error, "layers" not in each.old), default=None)])
    return found


def tolerances(noise: Sequence[Paired]) -> dict[str, float]:
    """Return each model's, from the baseline against itself disturbed. It is infinite for one that does not repeat."""
    found: dict[str, float] = {}
    for each in noise:
        found[each.model] = max(found.get(each.model, 0.0), each.floor, MARGIN * each.error)
    return {model: allowed if allowed <= _BLIND else math.inf for model, allowed in found.items()}


def divergence(beyond: Sequence[Paired], allowed: Mapping[str, float], stamps_s: Sequence[float]) -> Divergence:
    """Return the first of these differences, at the first layer that has one where layers were read."""
    first = next((each for each in beyond if "layers" in each.old and "layers" in each.new), beyond[0])
    limit = allowed[first.model]
    name, old, new = next(each for each in _outputs(first) if error(*each[1:]) > limit)
    where: dict[str, Any] = {"step": step_at(stamps_s, first.new["at_s"]), "phase": "forward", "module": name}
    for before, after in zip(_sketches(old), _sketches(new), strict=False):
        for differs_in, field in (("shape", "shape"), ("dtype", "dtype"), ("nan", "nans"), ("infinite", "infinities")):
            if (was := getattr(before, field)) != (now := getattr(after, field)):
                kind: Any = "shape" if differs_in == field else "nan"
                return Divergence(kind=kind, differs_in=differs_in, before=str(was), after=str(now), **where)
    if old.keys() != new.keys():
        counts: dict[str, Any] = {"before": str(sorted(old)), "after": str(sorted(new))}
        return Divergence(kind="shape", differs_in="list of outputs", **counts, **where)
    return Divergence(kind="value", error=error(old, new), tolerance=limit, **where)


def error(old: Tensors, new: Tensors) -> float:
    """Return the largest relative distance of any tensor, in the L2 norm."""
    if old.keys() != new.keys():
        return math.inf
    return max(map(_distance, _sketches(old), _sketches(new)), default=0.0)


def _outputs(pair: Paired) -> Iterator[tuple[str, Tensors, Tensors]]:
    """A layer that only one release calls, or that returns other tensors to torch's own code, says nothing."""
    olds = pair.old.get("layers", {})
    for name, new in pair.new.get("layers", {}).items():
        if name in olds and [each.shape for each in _sketches(olds[name])] == [each.shape for each in _sketches(new)]:
            yield name, olds[name], new
    yield pair.new["name"], pair.old["outputs"], pair.new["outputs"]


def _sketches(tensors: Tensors) -> list[Sketched]:
    return [Sketched(*tensors[path]) for path in sorted(tensors)]


def _distance(old: Sketched, new: Sketched) -> float:
    if (old.shape, old.dtype, old.nans, old.infinities) != (new.shape, new.dtype, new.nans, new.infinities):
        return math.inf
    return math.dist(old.sums, new.sums) / (max(old.norm, new.norm) or 1.0)


def _signature(call: ModelCall) -> Any:
    return call["model"], call["name"], call["plain"], *(tuple(each.shape) for each in _sketches(call["inputs"]))


def _has_same_inputs(old: ModelCall, new: ModelCall) -> bool:
    both = zip(_sketches(old["inputs"]), _sketches(new["inputs"]), strict=True)
    return all(_distance(one, other) <= max(_EXACT, least_tolerance(one.rounding)) for one, other in both)

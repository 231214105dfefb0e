"""Compares what two columns returned, from the summaries of their first runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from torchmatrix.model.outputs import OutputChange
from torchmatrix.model.records import Checked, Leaf
from torchmatrix.model.results import Output
from torchmatrix.portable.names import OPAQUE
from torchmatrix.portable.tolerances import excess, tolerance

Doubt = Literal["declared random", "unreadable", "no value", "opaque", "draws", "draws inputs", "varies", "few vary"]


class Returned(NamedTuple):
    output: Output
    change: OutputChange | None = None
    doubt: Doubt | None = None  # why it is unchecked
    opaque: Leaf | None = None


def compare_outputs(base: Checked, column: Checked, declared_random: bool) -> Returned:
    """`different` is said only where both columns had the same inputs and each repeats its own result."""
    has_new_nans = _is_newly_not_finite(base.leaves, column.leaves)
    if declared_random and not has_new_nans:
        return Returned("unchecked", doubt="declared random")
    if base.unreadable or column.unreadable:
        return Returned("unchecked", doubt="unreadable")
    if not base.leaves and not column.leaves:
        return Returned("unchecked", doubt="no value")
    if (change := first_change(base.leaves, column.leaves)) is None:
        if opaque := next((leaf for leaf in (*base.leaves, *column.leaves) if leaf.dtype == OPAQUE), None):
            return Returned("unchecked", doubt="opaque", opaque=opaque)
        is_exact = [leaf.digest for leaf in base.leaves] == [leaf.digest for leaf in column.leaves]
        return Returned("same" if is_exact else "close")
    varies = False in (base.repeatable, column.repeatable)
    if has_new_nans and not varies:
        return Returned("different", change)
    if base.drew or column.drew:
        return Returned("unchecked", doubt="draws")
    if (base.drew_inputs or column.drew_inputs) and (base.inputs != column.inputs or not base.inputs):
        return Returned("unchecked", doubt="draws inputs")
    return Returned("unchecked", doubt="varies") if varies else Returned("different", change)


def _is_newly_not_finite(base: Sequence[Leaf], column: Sequence[Leaf]) -> bool:
    """Return whether only one column has NaNs or infinities, which no random stream explains."""
    before, after = (any(leaf.nans or leaf.infinities for leaf in leaves) for leaves in (base, column))
    return before != after


def first_change(base: Sequence[Leaf], column: Sequence[Leaf]) -> OutputChange | None:
    """Return the first difference beyond rounding."""
    if [leaf.path for leaf in base] != [leaf.path for leaf in column]:
        return OutputChange("structure")
    return next(filter(None, map(_change, base, column)), None)


def _change(old: Leaf, new: Leaf) -> OutputChange | None:
    for name in ("dtype", "shape", "nans", "infinities"):
        if (before := getattr(old, name)) != (after := getattr(new, name)):
            return OutputChange(name, old.path, str(before), str(after))
    if old.digest == new.digest:
        return None
    if old.exact != new.exact:
        return OutputChange("places" if old.nans + old.infinities else "inner shape", old.path)
    allowed, scale = max(map(tolerance, old.dtype.split())), max(old.scale, new.scale)
    pairs = zip(old.values, new.values, strict=False)
    beyond, was, now = max(((excess(a, b, allowed, allowed * scale), a, b) for a, b in pairs), default=(0, 0, 0))
    if beyond > 0:
        return OutputChange("value", old.path, f"{was:.6g}", f"{now:.6g}")
    if allowed:
        return None
    return (
        OutputChange("value", old.path, old.text, new.text) if old.text != new.text else OutputChange("some", old.path)
    )

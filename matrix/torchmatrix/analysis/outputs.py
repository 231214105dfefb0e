"""Compares what two columns returned."""

from collections.abc import Sequence

from torchmatrix.model.records import Checked, Leaf
from torchmatrix.model.results import Output
from torchmatrix.portable.names import OPAQUE
from torchmatrix.portable.tolerances import tolerance


def compare_outputs(base: Checked | None, column: Checked | None, declared_random: bool) -> tuple[Output, str]:
    """Compare two columns' outputs, and return the result with a note.

    `different` is said only where both columns had the same inputs and each repeats its own result.
    """
    if base is None or column is None:
        return "unchecked", ""
    if declared_random and not _is_newly_not_finite(base.leaves, column.leaves):
        return "unchecked", "The case declares its output random."
    if base.unreadable or column.unreadable:
        return "unchecked", f"The output cannot be read: {base.unreadable or column.unreadable}"
    if not base.leaves and not column.leaves:
        return "unchecked", "The callable returns no tensor or plain value."
    output, note = compare_leaves(base.leaves, column.leaves)
    if output != "different":
        opaque = next((leaf for leaf in (*base.leaves, *column.leaves) if leaf.dtype == OPAQUE), None)
        return (
            ("unchecked", f"Output {opaque.path} is {opaque.text}, which cannot be read.") if opaque else (output, note)
        )
    if _is_newly_not_finite(base.leaves, column.leaves) and False not in (base.repeatable, column.repeatable):
        return output, note
    if base.drew or column.drew:
        return "unchecked", "The call draws random numbers, and seeded streams differ between releases."
    if (base.drew_inputs or column.drew_inputs) and (base.inputs != column.inputs or not base.inputs):
        return "unchecked", "Set-up draws random inputs, which differ between these columns; use bench.randn."
    if base.repeatable is False or column.repeatable is False:
        return "unchecked", "The output differs from one process to the next in the same column."
    return output, note


def _is_newly_not_finite(base: Sequence[Leaf], column: Sequence[Leaf]) -> bool:
    """Return whether only one column has NaNs or infinities, which no random stream explains."""
    before, after = (any(leaf.nans or leaf.infinities for leaf in leaves) for leaves in (base, column))
    return before != after


def compare_leaves(base: Sequence[Leaf], column: Sequence[Leaf]) -> tuple[Output, str]:
    if [leaf.path for leaf in base] != [leaf.path for leaf in column]:
        return "different", "The output's structure changed."
    found: Output = "same"
    for old, new in zip(base, column, strict=True):
        if difference := _difference(old, new):
            return "different", f"Output{' ' + old.path if old.path else ''}: {difference}."
        if old.digest != new.digest:
            found = "close"
    return found, "They differ by rounding only." if found == "close" else ""


def _difference(old: Leaf, new: Leaf) -> str:
    for name, before, after in (
        ("dtype", old.dtype, new.dtype),
        ("shape", old.shape, new.shape),
        ("NaNs", old.nans, new.nans),
        ("infinities", old.infinities, new.infinities),
    ):
        if before != after:
            return f"{name} {before} became {after}"
    if old.digest == new.digest:
        return ""
    if old.exact != new.exact:
        return "its NaNs or infinities changed their place or sign" if old.nans + old.infinities else "a shape changed"
    allowed = max(map(tolerance, old.dtype.split()))
    scale = max(old.scale, new.scale)
    excess, was, now = max(
        ((abs(a - b) - allowed * (abs(a) + scale), a, b) for a, b in zip(old.values, new.values, strict=False)),
        default=(0.0, 0.0, 0.0),
    )
    if excess > 0:
        return f"{was:.6g} became {now:.6g}"
    if allowed:
        return ""
    return f"{old.text} became {new.text}" if old.text != new.text else "some elements changed"

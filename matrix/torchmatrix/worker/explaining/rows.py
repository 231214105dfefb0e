"""Adds to a profile's table."""

from __future__ import annotations

from torchmatrix.portable.messages import ProfileRow


def add_row(
    table: dict[str, ProfileRow],
    name: str,
    seconds: float,
    calls: float,
    shapes: str = "",
    inside: str = "",
    caller: str = "",
) -> None:
    """Add to a row. Its remarks are those of its longest call."""
    row = table.setdefault(
        name, {"seconds": 0.0, "calls": 0.0, "longest_s": -1.0, "shapes": "", "inside": "", "caller": ""}
    )
    row["seconds"] += seconds
    row["calls"] += calls
    if seconds > row["longest_s"]:
        row["longest_s"], row["shapes"], row["inside"], row["caller"] = seconds, shapes[:200], inside, caller

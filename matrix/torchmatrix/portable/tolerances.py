"""Compares two numbers: a callable's elements, printed values and the figures of a reproducer."""

import math
from typing import Any

# Relative to an element's size plus its tensor's typical size: a few roundings for the short types, and room for
# another order of summation in the long ones. Types that are not listed must be equal.
_TOLERANCE = {
    "float64": 1e-8,
    "complex128": 1e-8,
    "float32": 2e-4,
    "complex64": 2e-4,
    "number": 2e-4,
    "float16": 5e-3,
    "complex32": 5e-3,
    "bfloat16": 3e-2,
}
_FLOAT8_TOLERANCE = 0.25


def tolerance(dtype: str) -> float:
    return _FLOAT8_TOLERANCE if dtype.startswith("float8") else _TOLERANCE.get(dtype, 0.0)


def excess(old: Any, new: Any, relative: float, absolute: float) -> Any:
    """Return by how much `new` lies further from `old` than is allowed. It takes numbers and tensors alike."""
    return abs(new - old) - (relative * abs(old) + absolute)


def is_near(old: float, new: float, relative: float, absolute: float = 0.0) -> bool:
    """Return whether two numbers are within either tolerance, or are the same NaN or infinity."""
    if not (math.isfinite(old) and math.isfinite(new)):
        return str(old) == str(new)
    return bool(excess(old, new, 0, max(absolute, relative * max(abs(old), abs(new)))) <= 0)

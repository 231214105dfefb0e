"""How far rounding may move an element of a callable's output."""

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

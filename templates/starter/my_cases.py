"""Run these with `torchmatrix run`."""

from torchmatrix import case


@case(params={"n": [64, 256]})
def square(bench, n):
    """Set up, then return what is timed."""
    a = bench.randn(n, n)  # the same numbers in every release
    return lambda: a @ a


@case
def growing(bench):
    """A sequence: each step is timed once, in order."""
    for rows in range(1000, 6000, 1000):
        a = bench.randn(rows, 256)
        yield bench.step(lambda a=a: a.softmax(1), work=rows)

"""Cases for single questions. UNEVEN=1 plants the slowdown in the first two."""

import itertools
import os
import time

import torch
from kernels import repeated

from torchmatrix import case


def _product():
    a = torch.rand(128, 128)
    return lambda: a @ a


@case(params={"every": [10, 50, 200]})
def stall(bench, every):
    """One call in `every` does so much extra work that all calls together take 1.5 times as long."""
    product, calls = _product(), itertools.count(1)
    extra = every // 2 if os.environ.get("UNEVEN") == "1" else 0

    def call():
        for _ in range(1 + (extra if next(calls) % every == 0 else 0)):
            product()

    return call


@case(params={"percent": [20, 35, 50]})
def two_modes(bench, percent):
    """That share of the processes is twice as slow."""
    product = _product()
    is_slow = os.environ.get("UNEVEN") == "1" and int.from_bytes(os.urandom(4), "big") % 100 < percent
    return (lambda: (product(), product())[0]) if is_slow else product


@case
def slow(bench):
    """About a second."""
    a = torch.rand(1030, 1030)
    return repeated(lambda: a @ a)


@case
def few_distinct(bench):
    """Really slower from 2.2."""
    ids = torch.arange(50_000) * 7919 % 1000
    return lambda: torch.unique(ids)


@case
def tiny(bench):
    """A 2 us call. Its set-up times it in a bare loop, in the same process, and leaves that in BARE_LOOP."""
    a = torch.rand(2)

    def call():
        return a * a

    def bare_s():
        began = time.perf_counter()
        for _ in range(1000):
            call()
        return (time.perf_counter() - began) / 1000

    times_s = sorted(bare_s() for _ in range(21))
    with open(os.environ["BARE_LOOP"], "a") as file:
        print(times_s[10], file=file)
    return call

import itertools
import random
import time

import pytest

from torchmatrix.measure.workers import children


@pytest.fixture(autouse=True)
def no_chance(monkeypatch):
    """Simulated timings meet neither the real clock nor an unseeded order of turns."""
    readings = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: 1e-4 * next(readings))
    monkeypatch.setattr(children, "_ORDER", random.Random(0))

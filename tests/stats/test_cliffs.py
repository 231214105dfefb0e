import csv
import random
from collections import Counter
from pathlib import Path

import pytest

from torchmatrix.stats.cliffs import find_cliff

RECORDED = Path(__file__).parents[1] / "data/convolution_steps.csv"


def noisy(steps_ms, seed=0, rounds=6):
    draw = random.Random(seed)
    return [[step * draw.lognormvariate(0, 0.08) / 1000 for step in steps_ms] for _ in range(rounds)]


@pytest.mark.parametrize(
    ("steps_ms", "step", "ratio"),
    [
        ([74, 44, 122, 383, 377], 3, 8.6),
        ([9, 1, 1, 3, 3], 3, 3),
        ([0.4] * 33 + [43] * 27, 33, 107),
        ([1] * 10 + [50] + [1] * 10 + [2] * 10, 21, 2),
        ([1] * 20 + [4] * 2, 20, 4),
    ],
)
def test_a_lasting_rise_is_found(steps_ms, step, ratio):
    for seed in range(30):
        cliff = find_cliff(noisy(steps_ms, seed))
        assert cliff.step == step
        assert cliff.ratio == pytest.approx(ratio, rel=0.2)


@pytest.mark.parametrize(
    "steps_ms",
    [
        pytest.param([438, 33, 29, 30, 30], id="slow first step"),
        pytest.param([1, 30, 30, 30, 30], id="fast first step"),
        pytest.param([1, 1, 1, 9, 1, 1], id="spike"),
        pytest.param([1, 1, 1, 9, 1], id="spike before the end"),
        pytest.param([1, 1, 1, 1, 1, 9], id="spike at the end"),
        pytest.param([1, 1, 1, 5, 5, 5, 1, 1, 1], id="passing"),
        pytest.param([1, 5] * 10, id="alternating"),
        pytest.param([9, 9, 9, 1, 1, 1], id="drop"),
        *(pytest.param(list(range(1, count)), id=f"linear {count}") for count in (6, 9, 13, 30, 100)),
        *(pytest.param([n * n for n in range(1, count)], id=f"square {count}") for count in (6, 13, 40)),
        *(pytest.param([rate**n for n in range(12)], id=f"geometric {rate}") for rate in (1.1, 1.3, 2)),
    ],
)
def test_other_shapes_are_no_cliff(steps_ms):
    assert [seed for seed in range(30) if find_cliff(noisy(steps_ms, seed))] == []


def test_more_work_is_no_cliff():
    steps = [1, 1, 1, 8, 8, 8]
    assert find_cliff(noisy(steps)) is not None
    assert find_cliff(noisy(steps), work=steps) is None


def test_a_cliff_must_repeat_across_rounds():
    assert find_cliff(noisy([1, 1, 1, 8, 8, 8], rounds=4) + noisy([1] * 6, rounds=3)) is None


@pytest.mark.parametrize(("capacity", "step"), [("1024", 3), ("16384", None)])
@pytest.mark.parametrize(("rounds", "least"), [(3, 980), (6, 995), (12, 1000)])
def test_real_rounds_from_a_machine_with_two_speeds(capacity, step, rounds, least):
    """Rounds of convolution.many_sizes on 2.4.0, on shared cores whose speed jumps by 1.6x between steps."""
    rows = csv.reader(RECORDED.read_text().splitlines())
    recorded = [[float(ms) / 1000 for ms in steps] for its, *steps in rows if its == capacity]
    draw = random.Random(0)
    cliffs = (find_cliff(draw.sample(recorded, rounds)) for _ in range(1000))
    assert Counter(cliff and cliff.step for cliff in cliffs)[step] >= least

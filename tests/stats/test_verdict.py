"""Seeded simulations of the verdict rule."""

import math
import random

import pytest

from benchmarks.simulated import THRESHOLD, heavy_tailed, simulate_run, slow_mode
from torchmatrix.stats.verdict import LOOKS, Observation, judge


def simulate(source_of, runs=40, cases=10):
    draw = random.Random(1)
    return [found for _ in range(runs) for found in simulate_run([source_of(draw) for _ in range(cases)])]


def rate(judgements, *verdicts):
    return sum(judgement.verdict in verdicts for judgement in judgements) / len(judgements)


def rounds(*values):
    return tuple(Observation(str(index // 2), value, value) for index, value in enumerate(values))


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.06, 0.3])
def test_no_change_is_hardly_ever_called_one(noise):
    assert rate(simulate(lambda draw: heavy_tailed(draw, 0, noise), runs=200), "slower", "faster") <= 0.005


def test_no_change_mostly_ends_as_same():
    assert rate(simulate(lambda draw: heavy_tailed(draw, 0, 0.03)), "same") >= 0.95


@pytest.mark.parametrize(
    ("ratio", "verdict", "least"), [(1.05, "slower", 0.95), (1.1, "slower", 0.99), (0.9, "faster", 0.99)]
)
def test_changes_are_caught_with_intervals_that_hold(ratio, verdict, least):
    found = simulate(lambda draw: heavy_tailed(draw, math.log(ratio), 0.03))
    assert rate(found, verdict) >= least
    assert rate(found, "same") == 0
    assert sum(j.interval.low <= math.log(ratio) <= j.interval.high for j in found) >= 0.93 * len(found)


def test_a_bias_of_the_parents_alone_is_not_a_change():
    def biased(draw):
        return lambda: [(bias := draw.gauss(0, 0.08), bias)] * 2

    assert rate(simulate(biased), "slower", "faster") <= 0.01


@pytest.mark.parametrize("share", [0.2, 0.35, 0.5])
def test_a_slow_mode_on_both_sides_is_not_a_change(share):
    assert rate(simulate(lambda draw: slow_mode(draw, 0, share), runs=300, cases=1), "slower", "faster") <= 0.01


def test_a_large_change_needs_four_generations():
    found = simulate(lambda draw: slow_mode(draw, math.log(2), 0), cases=1)
    assert {(judgement.verdict, len(judgement.values)) for judgement in found} == {("slower", 4)}
    assert judge(rounds(0.7, 0.71, 0.69, 0.7), THRESHOLD).verdict == "inconclusive"  # two generations


def test_a_change_seen_only_in_shared_processes_is_not_confirmed():
    shared = tuple(each._replace(shared=True) for each in rounds(*(0.2 + 0.001 * index for index in range(18))))
    assert judge(shared, THRESHOLD).verdict == "inconclusive"
    alone = tuple(Observation(f"new {index}", 0.001 * index, 0) for index in range(8))
    assert judge(shared + alone, THRESHOLD).verdict == "same"


def test_a_change_needs_new_rounds():
    jitter = [0.2 + 0.001 * index for index in range(LOOKS[0])]
    assert judge(rounds(*jitter), THRESHOLD).verdict == "inconclusive"
    assert judge(rounds(*jitter), THRESHOLD).awaits_confirmation
    assert judge(rounds(*jitter, *jitter), THRESHOLD).verdict == "slower"
    assert judge(rounds(*jitter, *(value - 0.203 for value in jitter)), THRESHOLD).verdict == "inconclusive"


def test_more_flagged_cases_need_more_proof():
    seen = rounds(0.1, 0.101, 0.102, 0.1, 0.101, 0.102, 0.08, 0.12, 0.09, 0.13, 0.08, 0.11)
    assert judge(seen, THRESHOLD, 1).verdict == "slower"
    assert judge(seen, THRESHOLD, 100, pairs_in_run=1000).verdict == "inconclusive"


def test_rounds_between_looks_are_not_peeked_at():
    noisy = [0.04, -0.04, 0.03, -0.03, 0.05, -0.05]
    assert judge(rounds(*noisy, 0, 0, 0, 0), THRESHOLD) == judge(rounds(*noisy), THRESHOLD)


def test_one_generation_of_parents_decides_nothing():
    assert judge(tuple(Observation("one", 0.001 * index, 0) for index in range(6)), THRESHOLD).verdict == "inconclusive"


def test_a_stall_that_the_median_misses_is_reported():
    found = simulate(lambda draw: lambda: [(draw.gauss(0, 0.01), draw.gauss(0.3, 0.05)) for _ in range(2)], runs=10)
    assert rate(found, "slower") >= 0.99
    assert "Some calls" in found[0].note


def test_a_second_mode_is_not_trimmed_away():
    def two_modes(draw):
        return lambda: [(value := draw.gauss(0.7 * (draw.random() < 0.35), 0.01), value) for _ in range(2)]

    found = simulate(two_modes, runs=20, cases=3)
    assert rate(found, "slower") >= 0.7
    assert all(judgement.note for judgement in found if judgement.verdict == "inconclusive")
    assert rate(found, "same") <= 0.15  # the first look misses it when no slow process turns up in it


def test_an_undecided_case_says_how_much_more_it_needs():
    wide, narrow = (judge(rounds(*[size, -size] * 3), THRESHOLD) for size in (0.1, 0.03))
    assert wide.more_rounds > narrow.more_rounds > 0

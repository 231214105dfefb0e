"""The search on simulated histories."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulated import THRESHOLD, History, bisect_once
from torchmatrix.stats.search import search


def searched(levels, broken=(), noise=0.01, seed=0, ready=()):
    history = History(random.Random(seed), levels, noise, set(broken))
    history.installed |= set(ready)
    return search(len(levels), history, THRESHOLD), history


def test_a_step_twice_the_noise_is_found_in_few_installs():
    trials = [bisect_once(seed, 2) for seed in range(200)]
    assert sum(right for right, _, _ in trials) >= 198
    assert sorted(installs for _, _, installs in trials)[100] <= 6


def test_a_flat_history_has_no_culprit():
    assert sum(bisect_once(seed, 0)[1] for seed in range(200)) <= 2


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(2, 31), st.data())
def test_a_reported_step_always_holds_the_true_one(count, data):
    at = data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.integers(0, count - 1))) - {0, count - 1}
    answer, _ = searched([0.4 * (index >= at) for index in range(count)], broken, seed=data.draw(st.integers(0, 99)))
    ((low, high),) = (step.span for step in answer.steps)
    assert low < at <= high
    assert set(range(low + 1, high)) <= broken
    assert answer.outcome == ("found" if high - low == 1 else "range")


def test_two_steps_are_both_found():
    answer, _ = searched([0.5 * (index >= 2) + 1.7 * (index >= 20) for index in range(31)])
    assert [step.span for step in answer.steps] == [(1, 2), (19, 20)]


def test_a_step_that_matters_is_found_beside_one_that_dwarfs_it():
    answer, _ = searched([0.2 * (index >= 2) + 2.3 * (index >= 20) for index in range(31)])
    assert [step.span for step in answer.steps] == [(1, 2), (19, 20)]


def test_drift_is_gradual():
    for count in (5, 9, 31):
        answer, _ = searched([0.6 * index / count for index in range(count)])
        assert (answer.outcome, answer.steps) == ("gradual", [])


def test_a_faster_bad_end_is_no_change_and_costs_no_install():
    answer, history = searched([0, 0.5, 0.5, -0.3])
    assert (answer.outcome, answer.opposite, history.installed) == ("no-change", True, {0, 3})


def test_ends_lost_in_noise_are_inconclusive():
    assert searched([0, 0, 0.02], noise=0.5)[0].outcome == "inconclusive"


def test_ready_releases_spare_installs():
    _, history = searched([0.4 * (index >= 5) for index in range(31)], ready={4, 5})
    assert history.installed == {0, 4, 5, 30}

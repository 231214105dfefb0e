"""The rule by which a program is stopped."""

import json

from torchmatrix.portable.stopping import StopRule


def stops_at(rule, step_s, boundary="optimizer:SGD"):
    rule = StopRule(*json.loads(json.dumps(rule)))  # as a worker gets it
    return next((steps for steps in range(1, 1000) if rule.is_met(boundary, steps, (steps - 1) * step_s)), None)


def test_a_number_of_steps_is_exact_for_its_own_boundary_alone():
    assert stops_at(StopRule(), 100) is None
    assert stops_at(StopRule("optimizer:SGD", most=2, fewest=9), 1) == 2
    assert stops_at(StopRule("module:Net", most=2), 1) is None


def test_a_boundary_that_is_only_likely_is_first_put_beyond_doubt():
    assert [stops_at(StopRule(most=most), 1) for most in (2, 200)] == [60, 200]


def test_the_time_limit_waits_for_the_fewest_steps():
    assert [stops_at(StopRule(limit_s=10), step_s) for step_s in (1, 100)] == [12, 4]
    assert stops_at(StopRule(limit_s=10, fewest=30), 1) == 30
    assert stops_at(StopRule("module:Net", most=500, limit_s=10), 1) == 12

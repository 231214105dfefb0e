"""The rules that decide whether layers agree, and the sample of layers, on plain numbers."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchmatrix.portable.compared import ARGUMENT, CHANGE, GRADIENT, INTO, OUT_OF, OUTPUT, PROGRAM, Key, Measured
from torchmatrix.questions.result.judging import MARGIN, Noise, Step, judge, needs_noise
from torchmatrix.questions.result.sampling import Sampler
from torchmatrix.questions.result.wording import percent

LEAST, GIB = 2e-5, 1 << 30
PHASES = {OUTPUT: "forward", ARGUMENT: "forward", CHANGE: "update"}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
errors = st.floats(0, 0.1)


def tensor(error, layer="a", role=OUTPUT, *, part=None, phase=None, equal=True, norm=1.0, size=1000, **more):
    key = Key(phase or PHASES.get(role, "backward"), role, layer, "weight" if role in (CHANGE, GRADIENT) else "0", "1")
    return Measured(key, layer if part is None else part, error, LEAST, norm, size, equal, **more)


def steps_of(*found, **more):
    return [Step(each if isinstance(each, list) else [each], **more) for each in found]


def verdict(steps, disturbed=()):
    judged = judge(steps, Noise(disturbed))
    found = [(each.step, each.phase, each.module) for each in judged.divergences]
    return found[0] if found else "unchecked" if judged.uncovered else "same"


@seeded
@given(st.lists(st.tuples(errors, errors), min_size=1, max_size=8))
def test_an_output_differs_exactly_where_it_is_beyond_its_tolerance(pairs):
    steps, disturbed = (steps_of(*(tensor(each[at]) for each in pairs)) for at in (0, 1))
    for entry, (error, noise) in zip(judge(steps, Noise(disturbed)).entries, pairs, strict=True):
        assert entry.tolerance >= max(LEAST, MARGIN * noise)
        assert (entry.outcome == "differs") == (error > entry.tolerance)


@seeded
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.booleans())
def test_unequal_inputs_never_give_a_finding_nor_pass_what_differs(found, is_sampled):
    steps = steps_of(*(tensor(each, equal=False) for each in found), is_sampled=is_sampled)
    is_told = min(found) <= LEAST if is_sampled else max(found) <= LEAST
    assert verdict(steps) == ("same" if is_told else "unchecked")


@seeded
@given(st.lists(errors, min_size=1, max_size=8), st.lists(errors, max_size=8))
def test_noise_is_asked_for_wherever_it_could_change_the_verdict(found, noise):
    steps = steps_of(*map(tensor, found))
    if not any(map(needs_noise, steps)):
        assert verdict(steps) == verdict(steps, steps_of(*map(tensor, noise))) == "same"
    else:
        assert verdict(steps) != "same"


@seeded
@given(st.integers(0, 9), st.floats(0.01, 1))
def test_a_jump_in_one_steps_noise_hides_no_fault_in_the_others(at, jump):
    disturbed = steps_of(*(tensor(jump if step == at else 1e-6, role=GRADIENT) for step in range(10)))
    steps = steps_of(*[tensor(0.01, role=GRADIENT, may_jump=True)] * 10)
    assert verdict(steps, disturbed)[1:] == ("backward", "a")


def test_one_layers_noise_is_not_anothers():
    assert verdict(steps_of([tensor(0.01), tensor(0.01, "b")]), steps_of([tensor(0.01), tensor(0, "b")])) == (
        1,
        "forward",
        "b",
    )


@pytest.mark.parametrize(
    ("found", "may_jump", "expected"),
    [
        ([0, 0.01, 0, 0.01, 0.01, 0], True, "same"),
        ([0, 0.01, 0.01, 0.01], True, (2, "backward", "a")),
        ([0, 0.3, 0], True, (2, "backward", "a")),
        ([0, 0.01, 0], False, (2, "backward", "a")),
        ([0.01, 0.01], True, "unchecked"),
    ],
)
def test_a_gradient_may_jump_only_where_its_forward_pass_was_not_exact(found, may_jump, expected):
    assert verdict(steps_of(*(tensor(each, role=OUT_OF, may_jump=may_jump) for each in found))) == expected


def test_a_single_number_near_zero_is_judged_by_its_usual_size():
    norms = [1, 1, 1e-4, 1, 1]
    disturbed = steps_of(*(tensor(1e-7, norm=each, size=1) for each in norms))
    assert verdict(steps_of(*(tensor(1e-7 / each, norm=each, size=1) for each in norms)), disturbed) == "same"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "unchecked"), ({"role": GRADIENT}, "same"), ({"role": ARGUMENT, "phase": "input"}, "same")],
)
def test_an_output_that_the_baseline_does_not_repeat_is_not_passed(options, expected):
    assert verdict(steps_of(tensor(1, **options)), steps_of(tensor(1, **options))) == expected


def test_a_nan_gradient_is_excused_only_where_the_baseline_overflows():
    nan, fine = tensor(1, role=OUT_OF, odd="nan", before="0", after="3"), Step([tensor(0, role=OUT_OF)])
    assert verdict([Step([nan]), fine]) == (1, "backward", "a")
    assert verdict([Step([nan], overflows=True), fine]) == "same"
    assert verdict([Step([nan], overflows=True)]) == "unchecked"


@pytest.mark.parametrize(("role", "phase"), [(ARGUMENT, "forward"), (INTO, "backward")])
def test_code_between_modules_belongs_to_the_module_around_it(role, phase):
    assert verdict(steps_of(tensor(0.5, "a.b", role, part="a"))) == (1, phase, "a")
    assert verdict(steps_of(tensor(0.5, "a", role, part=PROGRAM))) == (1, phase, None)


def test_a_first_update_that_agrees_does_not_vouch_for_later_ones():
    first, later = tensor(0, role=CHANGE), tensor(0.1, role=CHANGE, equal=False)
    assert verdict(steps_of(first, is_sampled=True)) == "same"
    assert verdict(steps_of(first, later, is_sampled=True)) == "unchecked"


def followed(sampler, needs, faulty=None):
    """A model in which every layer's gradient is off by 5% unless it is given equal inputs."""
    steps, orders = [], []
    while not (steps and sampler.is_done) and sampler.has_room:
        orders.append(order := sampler.order(len(steps) + 1, 100 - len(steps)))
        sample = order["sample"] or []
        found = [
            tensor(0.05 * (part not in sample or part == faulty), part, OUT_OF, equal=part in sample, may_jump=True)
            for part in needs
        ]
        steps.append(Step(found, is_sampled=True))
        sampler.note(needs, sum(needs[part] for part in sample), steps[-1])
    return steps, orders


@seeded
@given(st.lists(st.integers(1, 6 * GIB), min_size=1, max_size=30), st.data())
def test_the_sample_reaches_every_layer_and_finds_a_fault_in_any(sizes, data):
    needs = {str(at): size for at, size in enumerate(sizes)}
    faulty = data.draw(st.sampled_from([None, *needs]))
    steps, orders = followed(Sampler(100 * GIB), needs, faulty)
    assert verdict(steps) == "same" if faulty is None else verdict(steps)[2] == faulty
    for order in orders[1:]:
        assert len(order["sample"]) == 1 or sum(map(needs.get, order["sample"])) <= 4 * GIB
    assert faulty is not None or len(steps) <= 2 + 2 * math.ceil(sum(sizes) / (4 * GIB))


def test_processes_that_run_apart_fill_no_more_than_the_room_on_disk():
    needs = dict.fromkeys("abcdefgh", 3 * GIB)
    steps, orders = followed(Sampler(14 * GIB, is_apart=True), needs)
    assert sum(needs[part] for order in orders for part in order["sample"] or ()) <= 14 * GIB
    assert len({order["file"] for order in orders}) == len(orders) and verdict(steps) == "unchecked"
    assert verdict(followed(Sampler(100 * GIB, is_apart=True), needs)[0]) == "same"


def test_errors_are_worded_as_percentages():
    assert [percent(each) for each in (1.0, 0.0843, 1.9e-5, 3e-14)] == ["100%", "8.4%", "0.0019%", "3.0e-14"]


@pytest.mark.parametrize(
    ("small", "expected"), [([0.5, 0.5, 0.0, 0.5], "same"), ([0.0, 0.1, 0.1, 0.1], (2, "forward", "a"))]
)
def test_small_channels_count_only_when_they_differ_three_times_in_a_row(small, expected):
    assert (
        verdict(steps_of(*(tensor(LEAST / 2, of_small_channels=(each, LEAST)).split() for each in small))) == expected
    )


def test_small_channels_that_the_baseline_does_not_repeat_leave_their_layer_covered():
    steps = steps_of(*[tensor(LEAST / 2, of_small_channels=(1.0, LEAST)).split()] * 3)
    assert verdict(steps, steps) == "same"

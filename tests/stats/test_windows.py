import pytest

from torchmatrix.stats.steps import blocks, warm_up, window


@pytest.mark.parametrize(
    ("early_s", "count"), [([9.0], 1), ([9.0, 1.0, 0.2], 3), ([9.0, 0.1, 5.0], 3), ([9.0] + [0.3] * 14, 15)]
)
def test_warm_up_ends_where_steps_are_steady(early_s, count):
    assert warm_up(early_s + [0.1] * 100) == count


def test_the_window_is_a_second_or_a_few_steps():
    assert window([5.0] + [0.125] * 200) == 9
    assert window([5.0] + [1 / 64] * 200) == 65
    assert window([5.0] + [1.0] * 20) == 9


def test_the_window_ends_on_a_rare_long_step():
    assert window([5.0] + [3.0 if number % 80 == 0 else 0.1 for number in range(2, 200)]) == 80


def test_the_window_passes_a_cliff():
    assert window([5.0] + [0.1] * 99 + [0.3] * 40) == 150


def test_blocks_lose_no_step():
    assert blocks([1.0, 2.0]) == [1.0, 2.0]
    assert blocks([1.0] * 400 + [4.0]) == [1.0] * 199 + [2.0]
    assert blocks([]) == []


def test_a_much_slower_column_shortens_the_window():
    quick, slow = ([5.0] + [each] * 2000 for each in (1 / 256, 7 / 256))
    assert window(quick, others=[slow]) == window(slow, others=[quick]) == 65


def test_a_round_runs_on_to_a_late_long_step_only_if_that_weighs():
    def with_one(step_s):
        return window([0.01] * 1999 + [step_s] + [0.01] * 20)

    assert (with_one(0.08) < 120, with_one(2)) == (True, 2000)

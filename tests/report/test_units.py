import pytest

from report.invented import compared
from torchmatrix.analysis.ordering import natural_key
from torchmatrix.model import units
from torchmatrix.report.content.text import printable


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, "-"), (0, "0"), (1.234e-7, "123 ns"), (9.9996e-4, "1.00 ms"), (0.09996, "100 ms"), (4321.0, "4321 s")],
)
def test_seconds_have_three_digits_and_the_fitting_unit(value, text):
    assert units.seconds(value) == text


@pytest.mark.parametrize(
    ("ratio", "low", "high", "text"),
    [
        (1.0021, 1.0004, 1.0043, "1.002x (1.000 to 1.004)"),
        (1.234, 1.2, 1.27, "1.23x (1.20 to 1.27)"),
        (4.321, 3.5, 5.4, "4.3x (3.5 to 5.4)"),
        (43.21, 39.0, 47.0, "43x (39 to 47)"),
        (0.01234, 0.011, 0.0131, "0.012x (0.011 to 0.013)"),
        (3.0, 2.5, None, "3.00x (at least 2.50)"),
        (1.5, None, None, "1.50x"),
        (None, None, None, "-"),
    ],
)
def test_a_ratio_has_the_digits_that_its_interval_supports(ratio, low, high, text):
    assert units.ratio_with_interval(compared("a", "inconclusive", ratio, low=low, high=high)) == text


def test_a_long_list_is_cut_and_counted():
    assert units.listed(["a"]) == "a"
    assert units.listed(list("abc")) == "a, b and c"
    assert units.listed(list("abcdef"), most=3) == "a, b and 4 more"


def test_versions_sort_as_versions():
    assert sorted(["2.10.0", "2.9.1", "1.13.0"], key=natural_key) == ["1.13.0", "2.9.1", "2.10.0"]


def test_colours_are_dropped_and_other_controls_spelled_out():
    assert printable("\x1b[31mred\x1b[0m\x1b[2J\x00\n") == "red\\x1b[2J\\x00\n"

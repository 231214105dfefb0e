"""Which series of memory in use are a leak."""

import pytest

from torchmatrix.questions.memory.leaks import growth_of
from torchmatrix.questions.memory.readings import Usage


@pytest.mark.parametrize(("a_step", "at_the_end", "is_leak"), [(1500, 12 << 20, False), (100_000, 0, True)])
def test_a_jump_in_the_last_readings_is_no_leak(a_step, at_the_end, is_leak):
    held = [a_step * step + at_the_end * (step > 158) for step in range(1, 164)]
    assert growth_of("in_use", Usage(steps=list(range(1, 164)), series={"in_use": held}), 163).is_leak == is_leak

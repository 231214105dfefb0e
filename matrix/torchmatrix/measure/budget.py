"""Limits the time that a run spends measuring."""

import contextlib
import math
import time
from collections.abc import Iterator


class OutOfBudget(Exception):
    """The time is up. The round in progress is dropped."""


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self._deadline = time.monotonic() + (seconds or math.inf)
        self._held_back_s = 0.0  # for work that comes after the present portion
        self.ran_out = False  # something was left undone

    @property
    def left_s(self) -> float:
        return self._deadline - self._held_back_s - time.monotonic()

    def check(self) -> None:
        """Raise OutOfBudget if the time is up."""
        if self.left_s < 0:
            raise OutOfBudget

    @contextlib.contextmanager
    def portion(self, share: float = 1.0) -> Iterator[None]:
        """Give a block this share of the time that is left, and end it quietly when that is spent."""
        before_s = self._held_back_s
        if math.isfinite(self.left_s):
            self._held_back_s += max(0.0, self.left_s) * (1 - share)
        try:
            yield
        except OutOfBudget:
            self.ran_out = True
        finally:
            self._held_back_s = before_s

    @contextlib.contextmanager
    def not_counting(self) -> Iterator[None]:
        """Stop the clock for a block, such as an install."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

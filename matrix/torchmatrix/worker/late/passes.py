"""Decides, for one run of one loop, which passes are taken: the first, those in which a test turns, and the last."""

from __future__ import annotations

import math
from typing import Iterator, NamedTuple

from torchmatrix.worker.late.schedule import Counter, Test, Trend, periodic_pass, turning_pass

_MOST_PASSES = 40  # after which only the last is taken
_MOST_LAYERS = 128
_FEW = 4  # passes. A loop that is no longer runs whole


class Work(NamedTuple):
    """What the program has done so far."""

    calls: int = 0  # of models, backward passes and optimizers
    updates: int = 0  # those among them that train
    models: int = 0  # different ones
    steps: int = 0  # with the skipped ones


class Passes:
    """A loop that trains nothing runs whole if it has at most `whole` passes."""

    def __init__(self, name: str, length: int | None, fewest: int, work: Work, is_main: bool, whole: int) -> None:
        self.name, self._length, self._work, self._is_main = name, length, work, is_main
        self._whole = whole
        self._fewest = fewest + (length is None)
        self.position, self.taken, self.skipped = 0, 0, 0  # `position` is the current pass's, in the whole loop
        self.has_begun = self.is_cut = False
        self.is_mixed = False  # counters jump within this pass, so it shows no trend
        self.added: dict[Counter, int] = {}  # in this pass
        self._values: dict[Test, Trend] = {}
        self._trends: dict[Test, Trend] = {}
        self._added_before: dict[Counter, int] = {}
        self._steady: dict[Counter, int] = {}  # what each pass adds
        self._visited: set[Test] = set()
        self._slopes: dict[Test, int | None] = {}
        self._layers, self._is_known = 0, False
        self.skipped_steps = 0
        self._plain, self._steps_a_pass, self._due = 0, 0, 0

    def recall(self, earlier: Passes) -> None:
        """Take over what an earlier run of this loop has shown, so that one pass may do."""
        self._layers, self._is_known = earlier._layers, earlier._plain > 0
        self._slopes = {**earlier._slopes, **{test: each.slope for test, each in earlier._trends.items()}}

    def note(self, test: Test, value: float) -> None:
        known = self._values.get(test)
        self._values[test] = Trend(self.position, known.first if known else value, value, bool(known))

    def is_idle(self, calls: int) -> bool:
        """Return whether this pass has called no model, and if so end it. Loops over data have millions of those."""
        if self._is_main or calls != self._work.calls or self.skipped or self._due:
            return False
        self._values, self.added, self.position = {}, {}, self.position + 1
        return True

    def passed(self, work: Work) -> bool:
        """End a pass, and return whether another follows."""
        before, self._work, self.skipped_steps = self._work, work, 0
        has_worked = self._is_main or work.calls > before.calls
        has_news = self._learn(work.steps - before.steps) if has_worked else False
        self._values, self.added, self.is_mixed, self.taken = {}, {}, False, self.taken + 1
        is_training = self._is_main or work.updates > before.updates
        # A loop over a model's layers calls another one each time, and needs them all.
        is_over_layers = work.models > before.models and not is_training and self.taken < _MOST_LAYERS
        is_short = self._length is not None and self._length <= max(_FEW, 0 if is_training else self._whole)
        self._layers += is_over_layers
        is_over_layers |= self._layers > 2 and self.taken < _MOST_LAYERS
        # Without counters, a loop that only evaluates, or has run before, needs no pass that no test asks for.
        is_brief = (self._is_known or not is_training) and not self._added_before and self._length is not None
        has_slopes = all(each.slope is not None for each in self._trends.values())
        fewest = self._fewest - (is_brief and has_slopes)
        is_learning = (self._plain < fewest or (has_news and not has_slopes)) and self.taken < _MOST_PASSES
        skips, self._due = self._due, 0
        if skips:
            for counter in self._steady:
                counter.owed = 0
        elif has_worked and not (is_over_layers or is_short or is_learning):
            if (target := self._next_wanted(is_brief)) is None:
                self.is_cut |= self._length is None
                return False
            skips = self._skip_to(target)
        self.position, self.skipped = self.position + 1 + skips, self.skipped + skips
        self.is_cut |= skips > 0
        self.skipped_steps = skips * self._steps_a_pass
        self._work = work._replace(steps=work.steps + self.skipped_steps)
        return not (self.skipped and self._length is not None and self.position >= self._length)

    def _learn(self, steps: int) -> bool:
        """Take in a pass. Return whether it has met a test for the first time, whose trend the next will show."""
        if self.is_mixed:
            return False
        has_news = self._plain <= self._fewest and not self._values.keys() <= self._trends.keys()
        for test, each in self._values.items():
            known = self._trends.get(test)
            self._trends[test] = each.after(known) if known else each._replace(slope=self._slopes.get(test))
        self._steady = {each: amount for each, amount in self.added.items() if self._added_before.get(each) == amount}
        self._added_before, self._plain, self._steps_a_pass = self.added, self._plain + 1, steps
        return has_news

    def _skip_to(self, target: int) -> int:
        """Return the passes to skip now. A counter can only jump where it is added to, which takes one more pass."""
        if not self._steady:
            return target - self.position - 1
        self._due = max(0, target - self.position - 2)
        for counter, amount in self._steady.items():
            counter.owed, counter.debtor = counter.owed + self._due * amount, self
        self.is_mixed = self._due > 0
        return 0

    def _next_wanted(self, is_brief: bool) -> int | None:
        start, last = self.position + 1, math.inf if self._length is None else self._length - 1
        turns = {test: turning_pass(test, each) for test, each in self._trends.items() if test.kind != "Mod"}
        ahead = {test: at for test, at in turns.items() if at and start <= at <= last and test not in self._visited}
        horizon = max(ahead.values(), default=None) if self._length is None else self._length - 1
        wanted = [*ahead.values(), *self._periodic(start, horizon)] if self.taken < _MOST_PASSES else []
        target = min([*(each for each in wanted if each <= last), last + is_brief])
        if not start <= target < math.inf:
            return None
        self._visited.update(test for test, at in ahead.items() if at == target == start and test.kind != "In")
        return int(target)

    def _periodic(self, start: int, horizon: int | None) -> Iterator[int]:
        """Yield where each remainder first comes up, and then where it last does, when any warm-up is over."""
        for test, trend in self._trends.items():
            if test.kind == "Mod" and test.hits < 2 and (found := periodic_pass(test, trend, start)):
                first, every = found
                if not test.hits:
                    yield first
                elif horizon is not None and first <= horizon:
                    later = periodic_pass(test, trend, max(start, horizon - every + 1))
                    yield later[0] if later else first

"""Compares all that leaves a program, and runs a column again where only that can tell a change from its own spread."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.lockstep import FOLLOWER, LEADER, Lockstep, Plan, lockstep
from torchmatrix.questions.result.observed import Limit
from torchmatrix.questions.result.printed import Printed, compare_printed
from torchmatrix.questions.result.written import Rules, Written, compare_written

# Two processes' times may agree by chance. With a faster clock in one, every number that holds a time varies.
FAST: dict[str, Task] = {FOLLOWER: {"clock_rate": 4}}
_ONLY_PRINTS: Task = {"watch": {"lockstep": {"only_prints": True}}}
_PRINTS_ALONE = {LEADER: _ONLY_PRINTS, FOLLOWER: FAST[FOLLOWER] | _ONLY_PRINTS}
_MOST_NAMES = 20


class Left(NamedTuple):
    printed: Printed
    written: Written
    unkept: int = 0  # lines beyond those that were kept, if they are not the same in both
    error: str = ""  # of a further process

    @property
    def differs(self) -> bool:
        return bool(self.printed.differs or self.written.first)

    @property
    def may_vary(self) -> bool:
        """Return whether further processes of the column could take back every difference."""
        return (not self.printed.differs or self.printed.may_vary) and (not self.written.first or self.written.may_vary)

    def divergences(self) -> list[Divergence]:
        return list(filter(None, [self.printed.divergence(), self.written.first]))

    def gaps(self) -> Iterator[Limit]:
        if self.unkept:
            yield Limit("unkept lines", count=self.unkept)
        if paths := self.written.unread:
            yield Limit("unread files", paths[:_MOST_NAMES], len(paths))
        if paths := self.written.shared:
            yield Limit("shared files", paths[:_MOST_NAMES], len(paths))

    def limits(self) -> Iterator[Limit]:
        if self.printed.varying:
            yield Limit("lines vary", count=self.printed.varying)
        if paths := self.written.varying:
            yield Limit("files vary", paths[:_MOST_NAMES], len(paths))


def settled(lab: Lab, pair: Pair, found: Lockstep, needs_proof: bool = True) -> Left:
    """Compare with the baseline's spread if anything differs, and with the column's if that `needs_proof`."""
    left = as_measured(pair, found)
    # Two times may be near by chance, and must not be all that `same` rests on.
    may_be_times = not left.printed.is_exact and not any(step.measured for step in found.steps)
    if left.differs and not found.repeats and _has_identical_tensors(pair, found):
        # Most often a time is printed. To show that, no tensor need be compared again.
        found.repeats[pair.base] = lockstep(lab, pair, _repeat(found, pair.base, _PRINTS_ALONE))
        if not ((light := as_measured(pair, found)).differs or light.error):
            return light
        del found.repeats[pair.base]
    for side in pair.sides:
        is_needed = left.differs and (side == pair.base or (needs_proof and left.may_vary))
        is_needed |= may_be_times and side == pair.base
        if is_needed and side not in found.repeats:
            found.repeats[side] = lockstep(lab, pair, _repeat(found, side, FAST))
            left = as_measured(pair, found)
    return left


def _repeat(found: Lockstep, column: str, extra: dict[str, Task]) -> Plan:
    return Plan(column, column, False, True, len(found.steps), found.ran_on, extra, is_apart=found.plan.is_apart)


def _has_identical_tensors(pair: Pair, found: Lockstep) -> bool:
    errors = [each.error for step in found.steps for each in step.measured]
    return bool(errors) and not any(errors) and pair.processes == 1 and not found.plan.shares_draws


def as_measured(pair: Pair, found: Lockstep) -> Left:
    """Compare with the further processes that have run so far."""
    base, column = (found.repeats.get(side) for side in pair.sides)
    drifts_from = len(found.steps) - 1 if found.ran_on else math.inf
    lines = [each.printed if each else () for each in (base, column)]
    printed = compare_printed(*found.printed, lines[0], lines[1], drifts_from + 1)
    written = Written()
    if not (found.error or found.ended_first):
        files = [each.written if each and not each.error else () for each in (base, column)]
        builds = {pair.log.columns[side].build for side in pair.sides}
        has_own_weights = any(step.is_sampled for step in found.steps)  # in the layers that were waiting for a turn
        drifts_from = 0 if has_own_weights else drifts_from
        written = compare_written(*found.written, files[0], files[1], Rules(len(builds) == 1, drifts_from))
    unkept = max(count for count, _ in found.unkept) if len(set(found.unkept)) > 1 else 0
    return Left(printed, written, unkept, next((each.error for each in (base, column) if each and each.error), ""))

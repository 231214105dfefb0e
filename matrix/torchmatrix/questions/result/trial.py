"""Tries remedies for a changed result. One counts only if the same trial shows the change without it."""

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.compared import Key
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.judging import is_within_rounding
from torchmatrix.questions.result.lockstep import FOLLOWER, Lockstep, Plan, lockstep
from torchmatrix.questions.result.observed import Compared
from torchmatrix.questions.result.programs import concluded

_PAST = 3  # steps after the first that differs, through which a remedy must hold
_STILL = 0.5  # of the error without a remedy


class Trial:
    def __init__(self, lab: Lab, pair: Pair, found: Lockstep, compared: Compared, change: Divergence) -> None:
        self._lab, self._pair, self._without, self._compared, self.plan = lab, pair, found, compared, found.plan
        steps = enumerate(found.steps)
        # The tensor that differs: its step, its key and its error. A printed line or a file has none.
        self._tensor: tuple[int, Key, float] | None = next(
            (
                (at, each.key, each.error)
                for at, step in steps
                for each in step.measured
                if each.key.phase == change.phase
                and at >= change.step - 1
                and (each.odd == change.differs_in if each.odd else each.error == change.error)
            ),
            None,
        )

    @classmethod
    def showing(cls, lab: Lab, pair: Pair, plan: Plan, first: Divergence) -> "Trial | None":
        """Return a trial that shows a change again with no remedy, or None."""
        if first.phase in ("output", "file"):
            plan = plan._replace(runs_on=True)
        else:  # what follows a program's last step counts as one more
            plan = plan._replace(steps=min(max(1, first.step) + _PAST, max(pair.steps + pair.is_whole, first.step + 1)))
        found = lockstep(lab, pair, plan)
        compared = concluded(lab, pair, found)
        change = next((each for each in compared.divergences if _place(each) == _place(first)), None)
        return cls(lab, pair, found, compared, change) if change else None

    def differs(self, remedy: Task) -> bool | None:
        """Return whether the columns still part; None unless they were compared as far as without the remedy."""
        found = lockstep(self._lab, self._pair, self.plan._replace(extra={FOLLOWER: remedy}))
        if found.error:
            return None
        if self._tensor:
            at, key, error = self._tensor
            again = next((each for step in found.steps[at : at + 1] for each in step.measured if each.key == key), None)
            if again is None:
                return None
            if not is_within_rounding(again) and again.error > _STILL * error:
                return True
        compared = concluded(self._lab, self._pair, found)
        if any(each.kind != "random" for each in compared.divergences):
            return True
        has_ended, had_ended = (each.is_whole or each.ran_on for each in (found, self._without))
        is_as_far = has_ended or (not had_ended and len(found.steps) >= len(self._without.steps))
        return False if is_as_far and not compared.gaps and compared.lines >= self._compared.lines else None


def _place(divergence: Divergence) -> tuple[object, ...]:
    return divergence.kind, divergence.phase, divergence.module, divergence.parameter

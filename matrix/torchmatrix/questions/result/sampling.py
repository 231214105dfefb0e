"""Chooses, step by step, the layers that are given the leader's tensors where not all fit in the file."""

from collections import Counter
from collections.abc import Collection, Mapping

from torchmatrix.portable.compared import CHANGE, StepOrder
from torchmatrix.questions.result.judging import IN_A_ROW, Place, Step, is_within_rounding, place_of

# A file's pages are slow only when they are first touched, so many small steps cost less than one large one.
_USUAL_BYTES, _MOST_BYTES = 4 << 30, 32 << 30
_SLACK = 1.25  # for a step whose tensors are larger than the last one's
_MOST_TRIES = IN_A_ROW + 1


class Sampler:
    """A part is open while one of its tensors has neither agreed nor been seen on equal inputs.

    Open parts come first, and then those that have waited longest.
    """

    def __init__(self, room_bytes: int, only: Collection[str] | None = None, is_apart: bool = False) -> None:
        """Where the processes run apart, each step has a file of its own, and nothing is measured until the end."""
        self._room_bytes, self._only, self._is_apart = room_bytes, only, is_apart
        self._needs_bytes: dict[str, int] = {}
        self._all_fit = True
        self._lacking: dict[Place, int] = {}  # how many more looks on equal inputs each needs
        self._seen: Counter[Place] = Counter()
        self._tries: Counter[str] = Counter()
        self._sampled_at: dict[str, int] = {}
        self._last: StepOrder | None = None

    @property
    def has_room(self) -> bool:
        return not self._is_apart or self._last is None or self._room_bytes > self._last["limit_bytes"]

    @property
    def is_done(self) -> bool:
        return self._all_fit or not self._open()

    def order(self, step: int, steps_left: float) -> StepOrder:
        open_ = self._open()
        wanted = _MOST_BYTES if step == 1 and steps_left < IN_A_ROW else self._bytes_of(open_) / steps_left
        limit = min(self._room_bytes, max(_USUAL_BYTES, min(_MOST_BYTES, int(wanted))))
        sample = None
        if self._only is not None:
            sample, limit = list(self._only), _MOST_BYTES
        elif not self._all_fit:
            sample = self._filled(open_, limit)
            limit = max(limit, int(_SLACK * self._bytes_of(sample)))
        file = f"tensors-{step}" if self._is_apart else "tensors"
        limit = min(limit, self._room_bytes)
        self._last = StepOrder(step=step, file=file, sample=sample, limit_bytes=limit, most_bytes=self._room_bytes)
        return self._last

    def note(self, needs_bytes: Mapping[str, int], written_bytes: int, step: Step) -> None:
        """Take in what the leader and the follower report of the last order."""
        assert self._last
        for part in self._last["sample"] or ():
            self._tries[part] += 1
            self._sampled_at[part] = self._last["step"]
        self._needs_bytes.update(needs_bytes)
        self._all_fit &= not step.is_sampled
        self._room_bytes -= written_bytes * self._is_apart
        for each in step.measured:
            place = place_of(each)
            self._seen[place] += 1
            if self._seen[place] == 1 or (self._seen[place] == 2 and each.key.role == CHANGE):
                self._lacking[place] = 1
            if is_within_rounding(each):
                self._lacking[place] = 0
            elif each.on_equal_inputs:
                self._lacking[place] = self._looks_left(place) if each.may_jump else 0

    def _looks_left(self, place: Place) -> int:
        """A gradient that may have jumped is looked at until it has agreed, or has differed often enough."""
        return IN_A_ROW - 1 if self._tries[place[0]] < IN_A_ROW else 0

    def _open(self) -> list[str]:
        if self._is_apart:  # updates come last in a step, and are the least likely to agree by themselves
            return [part for part in reversed(self._needs_bytes) if part not in self._sampled_at]
        parts = dict.fromkeys(part for (part, _), lacking in self._lacking.items() if lacking)
        return [part for part in parts if self._tries[part] < _MOST_TRIES]

    def _filled(self, open_: list[str], limit_bytes: int) -> list[str]:
        first = set(open_)
        parts = sorted(
            dict.fromkeys([*open_, *self._needs_bytes]),
            key=lambda part: (part not in first, self._sampled_at.get(part, 0)),
        )
        sample: list[str] = []
        size = 0
        for part in parts:
            if not sample or size + self._needs_bytes.get(part, 0) <= limit_bytes:
                sample.append(part)
                size += self._needs_bytes.get(part, 0)
        return sample

    def _bytes_of(self, parts: Collection[str]) -> int:
        return sum(self._needs_bytes.get(part, 0) for part in parts)

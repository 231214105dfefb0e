"""Keeps each process of the follower at the step of its partner in the leader, and joins what they report.

Every process counts its own steps. One may start later than the rest, or be held up, and then lags behind them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchmatrix.portable.compared import PHASES, Key, Measured, StepCompared, StepOrder
from torchmatrix.portable.processes import ANY_OTHER, FIRST, numbers
from torchmatrix.questions.result.judging import Step

LEADER, FOLLOWER = "leader", "follower"
Reply = Mapping[str, Any]


class Tracks:
    def __init__(self) -> None:
        self._replies: dict[str, dict[str, list[Reply]]] = {LEADER: {}, FOLLOWER: {}}  # by role and name
        self._pooled: set[str] = set()  # whose calls are paired by their inputs, and who wait for nobody
        self.latest = {LEADER: 0, FOLLOWER: 0}  # the step that was last reported

    def note(self, role: str, reply: Reply, only_pooled: bool = False) -> bool:
        """Take in the reply to a turn, and return whether any process has reported a step in it."""
        steps = []
        for each in reply.get("arrivals", [reply]):
            name, report = each.get("name", FIRST), report_of(each)
            if report.get("is_pooled"):
                self._pooled.add(name)
            if (report or "error" not in each) and (report.get("is_pooled") or not only_pooled):
                self._replies[role].setdefault(name, []).append(each)
                steps.append(len(self._replies[role][name]))
        self.latest[role] = max(steps, default=self.latest[role])
        return bool(steps)

    def orders(self, role: str, orders: Sequence[StepOrder], holds: bool) -> dict[str, Any]:
        """Return each process's next order. A leader must not write over what its follower has yet to read."""
        found: dict[str, Any] = {ANY_OTHER: {"lockstep": orders[0]}}
        for name, own in self._replies[role].items():
            led, followed = (len(self._replies[each].get(name, ())) for each in (LEADER, FOLLOWER))
            found[name] = {"lockstep": orders[min(len(own), len(orders) - 1)]}
            if name in self._pooled:
                continue
            if self._has_ended(FOLLOWER if role == LEADER else LEADER, name) and (role == LEADER or followed >= led):
                found[name] = {}
            elif len(own) >= len(orders) or ((holds and led > followed) if role == LEADER else followed >= led):
                found[name] = None
        return found

    @property
    def lags(self) -> bool:
        """Whether a follower's process has yet to take a step that its partner has."""
        return any(
            len(own) > len(self._replies[FOLLOWER].get(name, ())) and not self._has_ended(FOLLOWER, name)
            for name, own in self._replies[LEADER].items()
            if name not in self._pooled and any(each.get("calls_model") or not each.get("done") for each in own)
        )

    @property
    def compared(self) -> int:
        """How many of the follower's processes have called a model."""
        return sum(any(each.get("calls_model") for each in own) for own in self._replies[FOLLOWER].values())

    @property
    def uneven(self) -> bool:
        """Whether a process has ended in one column, and gone on in the other."""
        return any(
            not report_of(each) for by_name in self._replies.values() for own in by_name.values() for each in own
        )

    def numbers(self) -> dict[str, int]:
        own = self._replies[FOLLOWER].values()
        return numbers(each[-1] for each in own if each[-1].get("calls_model"))

    def reports(self, step: int) -> tuple[StepCompared, StepCompared]:
        """Return the leader's and the follower's report of a step, each for all its processes."""
        return _joined(list(self._at(LEADER, step))), _joined(list(self._at(FOLLOWER, step)))

    def steps(self, role: str) -> int:
        return max(map(len, self._replies[role].values()), default=0)

    def step(self, step: int) -> Step:
        """Return what the follower measured. What one rank gets wrong reaches the others in a later phase."""
        leaders, by_process = _joined(list(self._at(LEADER, step))), list(self._at(FOLLOWER, step))
        measured = [
            part
            for name, report in by_process
            for each in report.get("measured", ())
            for part in Measured(Key(*each[0])._replace(process=name), *each[1:]).split()
        ]
        if len({each.key.process for each in measured}) > 1:
            measured.sort(key=lambda each: PHASES.index(each.key.phase))
        return Step(measured, leaders.get("is_partial", False), leaders.get("overflows", False))

    def _at(self, role: str, step: int) -> Iterator[tuple[str, StepCompared]]:
        for name, own in sorted(self._replies[role].items()):
            if len(own) >= step:
                yield name, report_of(own[step - 1])

    def _has_ended(self, role: str, name: str) -> bool:
        return any(each.get("done") or "error" in each for each in self._replies[role].get(name, ())[-1:])


def report_of(reply: Reply) -> StepCompared:
    return reply.get("watched", {}).get("lockstep") or StepCompared()


def _joined(reports: Sequence[tuple[str, StepCompared]]) -> StepCompared:
    found: dict[str, Any] = {}
    for field, own in (each for _, report in reports for each in report.items()):
        known: Any = found.get(field)
        if not known:
            found[field] = own
        elif field == "in_threads":
            added: Any = own
            found[field] = known | {
                name: [a + b for a, b in zip(counts, known.get(name, (0, 0)), strict=True)]
                for name, counts in added.items()
            }
        elif field in ("needs_bytes", "places"):
            found[field] = known | own
        elif field in ("random", "unmatched", "unreadable", "calls"):
            found[field] = [*known, *own]  # type: ignore[misc]
        elif isinstance(own, int):
            found[field] = known + own if field == "written_bytes" else max(known, own)
    return found  # type: ignore[return-value]

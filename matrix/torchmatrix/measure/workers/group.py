"""Gives a turn to all of a program's processes at once, and makes one reply of theirs.

Each runs for the same number of steps and pauses. A turn is over when one has paused and no other is on its way there:
the rest have paused too, or are idle, as a launcher is, or wait for one that has paused.
"""

import contextlib
import dataclasses
import math
import select
import signal
import time
from collections.abc import Callable
from typing import Any, Literal

import psutil

from torchmatrix import signals
from torchmatrix.measure.workers import merging, tree
from torchmatrix.portable import mailbox
from torchmatrix.portable.channel import Channel, is_readable
from torchmatrix.portable.family import Family, Rest
from torchmatrix.portable.processes import ANY_OTHER

_LOOK_S, _SILENCE_S = 0.02, 0.2  # how often the processes are looked at: when a turn may be over, and otherwise
_IDLE_S, _IDLE_BETWEEN_STEPS_S = 0.1, 0.5  # so long without work: of one that has never paused, and of one that has
_STARTING_S, _LATE_S, _MOST_LATE_S = 30, 2, 20  # how long a busy one is waited for: to import torch, and to pause
_DYING_S = 0.1  # a process that has crashed closes its connections before it is seen to be dead
_STOPPING_S = 30  # for the last replies
_TURN_S, _FEWEST_STEPS, _LONG_TURN_S = 0.05, 8, 1.0  # waking all processes takes a while, and drains their queues
_OF_ANOTHER = ("ProcessRaisedException", "ProcessExitedException", "ChildFailedError", "CalledProcessError", "Misuse")
Reply = dict[str, Any]


@dataclasses.dataclass
class _Member:
    process: signals.Process
    state: Literal["starting", "running", "paused", "ended", "lost"] = "starting"
    name: str = ""
    started_s: float = 0.0  # since the program's start
    since: float = 0.0  # when it began to run
    ticks: int = 0
    is_awaited: bool = True
    has_paused: bool = False  # at a step
    last: Reply | None = None


class Group:
    """Until the program starts a second process that imports torch, turns and replies pass through unchanged."""

    def __init__(self, first: signals.Process, channel: Channel, scratch: str, is_first_run: bool) -> None:
        self._channel, self._scratch, self._is_first_run = channel, scratch, is_first_run
        self._mailbox, self._state = mailbox.Mailbox(scratch, mailbox.CONTROLLER), mailbox.GroupState(scratch)
        self._first = _Member(first, "paused")
        self._members = {first.pid: self._first}
        self._strangers: dict[int, str] = {}
        self._task: Reply = {}
        self._turn: Reply = {}
        self._arrivals: list[Reply] = []
        self._ticks, self._steps, self._step_s = 0, 1, math.inf
        self._began = self._first_arrival = self._stopped_at = self._stopped_s = self._stopping = 0.0
        self._rest = Rest()
        self._failure: Reply | None = None
        self._is_uneven = self._is_over = False

    def send(self, turn: Any) -> None:
        self._task, self._turn, self._arrivals = self._task or turn, turn, []
        self._began, self._first_arrival, self._rest = time.monotonic(), 0.0, Rest()
        if self._is_plain:
            self._first.state, self._first.since = "running", self._began
            self._steps = max(1, turn.get("until", 0) - self._ticks)
            self.signal(signal.SIGCONT)
            return self._channel.send(turn)
        self._stopped_s += self._began - self._stopped_at if self._stopped_at else 0.0
        self._state.show(self._stopped_s)
        self.signal(signal.SIGCONT)
        if turn.get("stop"):
            return self._stop()
        self._turn = {} if self._is_uneven and "for_s" in turn else turn
        self._steps = max(1, turn["until"] - self._ticks) if "until" in turn else self._steps_in(turn.get("for_s", 0))
        for member in self._in("paused"):
            self._release(member)
        return None

    def receive(self, is_silent: Callable[[], None]) -> Any:
        """Wait for the turn's end. `is_silent` is called now and then, and raises to give up."""
        looked = time.monotonic()
        while True:
            may_be_over = self._arrivals or self._stopping or self._turn.get("may_idle")
            poll = select.poll()
            for descriptor in (self._mailbox.descriptor, self._channel.connection.fileno()):
                poll.register(descriptor, select.POLLIN)
            ready = [each for each, _ in poll.poll(1000 * (_LOOK_S if may_be_over else _SILENCE_S))]
            if self._mailbox.descriptor in ready:
                self._on_mail(self._mailbox.take())
            elif ready:
                with contextlib.suppress(TimeoutError):
                    reply = self._channel.receive()
                    if self._is_plain:
                        return self._plain(reply)
                    self._on_reply(self._first, reply)
            else:
                self._look()
            if not self._is_plain and (reply := self._reply(has_waited=not ready)):
                return reply
            if time.monotonic() - looked >= _SILENCE_S:
                is_silent()
                looked = time.monotonic()

    def signal(self, number: int) -> None:
        """Signal the program's process group, and those of its processes that have left that, as torchrun's do."""
        self._stopped_at = time.monotonic() if number == signal.SIGSTOP else 0.0
        for member in self._members.values():
            member.process.send_to_group(number)

    def end_others(self) -> None:
        for member in self._members.values():
            if member is not self._first:
                member.process.send_to_group(signal.SIGKILL)

    def newest(self) -> signals.Process:
        """Return the process that was started last, of those that are running."""
        return max(self._in("running"), key=lambda each: each.started_s, default=self._first).process

    def close(self) -> None:
        self._mailbox.close()

    @property
    def _is_plain(self) -> bool:
        return self._is_over or not self._state.has_others

    def _in(self, *states: str) -> list[_Member]:
        return [each for each in self._members.values() if each.state in states]

    def _plain(self, reply: Reply) -> Reply:
        self._ticks = self._first.ticks = reply.get("ticks", self._ticks)
        self._first.state = "paused"
        return merging.with_gaps(reply, self._unfollowed()) if _is_last(reply) and not self._is_over else reply

    def _steps_in(self, turn_s: float) -> int:
        fewest = min(_FEWEST_STEPS, _LONG_TURN_S / self._step_s)
        return max(1, round(max(fewest, max(turn_s, _TURN_S) / self._step_s)))

    def _tell(self, member: _Member, message: Reply) -> None:
        if member is self._first and "request" not in message:
            self._channel.send(message)  # type: ignore[arg-type]
        else:
            mailbox.post(self._scratch, member.process.pid, message)

    def _release(self, member: _Member, **more: Any) -> None:
        turn = {name: each for name, each in self._turn.items() if name not in ("each", "for_s", "may_idle")}
        if "each" in self._turn and member.name in self._turn["each"]:
            if self._turn["each"][member.name] is None:
                return
            turn["orders"] = self._turn["each"][member.name]
        elif "each" in self._turn:
            turn["orders"] = self._turn["each"].get(ANY_OTHER, {})
        if self._turn.keys() & {"until", "for_s"}:
            turn["until"] = member.ticks + self._steps
        member.state, member.is_awaited, member.since = "running", True, time.monotonic()
        self._tell(member, turn | more)

    def _on_mail(self, message: Reply) -> None:
        pid = message.pop("pid")
        if "started" in message:
            earlier = self._members.pop(pid, None)  # it has replaced itself with another Python
            self._members |= {-len(self._members) - 1: earlier} if earlier and earlier.last else {}
            self._members[pid] = _Member(signals.identify(pid), since=time.monotonic())
        elif "joins" in message:
            self._join(self._members[pid], *message["joins"][:2])
        elif self._members[pid].last is None:
            self._on_reply(self._members[pid], message)

    def _join(self, member: _Member, name: str, started_s: float) -> None:
        """Give a process its first turn. Several may come with one name, as the ranks of two launches do."""
        taken = {each.name for each in self._members.values()}
        names = (f"{name} ({number})" if number > 1 else name for number in range(1, len(taken) + 2))
        member.name, member.started_s = next(each for each in names if each not in taken), started_s
        self._state.show(self._stopped_s)
        if self._stopping or self._is_over:
            member.state = "running"
            self._tell(member, {"stop": True, "name": member.name})
        else:
            self._release(member, name=member.name)

    def _on_reply(self, member: _Member, reply: Reply) -> None:
        seen = reply.get("last", reply)
        seen.update(name=member.name, started_s=member.started_s)
        self._arrivals.append(seen)
        if not _is_last(reply):
            self._on_pause(member, reply)
            return
        if member.state == "paused":
            self._tell(member, {})
        member.state, member.last = "ended", reply
        if "error" in seen and member is not self._first:
            self._on_failure(member, seen)
        elif seen.get("stopped"):
            self._first_arrival = self._first_arrival or time.monotonic()
        elif member is self._first and not self._stopping:
            self._stop()

    def _on_pause(self, member: _Member, reply: Reply) -> None:
        is_timed = "orders" not in self._turn
        was_awaited, member.state, member.ticks, member.has_paused = member.is_awaited, "paused", reply["ticks"], True
        if self._stopping:
            self._tell(member, {"stop": True})
        elif not self._turn.keys() & {"until", "for_s"} or (is_timed and not was_awaited):
            # It could not end its step while another was paused, and would be timed waiting for that.
            self._is_uneven = True
            self._arrivals.pop()
            self._release(member)
        else:
            self._first_arrival = self._first_arrival or time.monotonic()
            if is_timed and member is self._first and reply.get("rank") is None:
                for helper in (each for each in self._in("starting", "running") if not each.has_paused):
                    helper.is_awaited = False

    def _on_failure(self, member: _Member, seen: Reply) -> None:
        """End the program, which might wait for it for ever. Only a probe that calls no model may fail by design.

        After a crash, the others' errors only tell of a lost connection, and the launcher has the cause.
        """
        time.sleep(_DYING_S)
        self._look()
        if (seen.get("rank") is not None or merging.computes(seen)) and not self._in("lost") and not self._stopping:
            self._failure = seen
            self._stop()
        elif not self._stopping:
            self._tell(member, {})

    def _stop(self) -> None:
        self._stopping = time.monotonic()
        for member in self._in("paused", "running"):
            self._tell(member, {"stop": True} if member.state == "paused" else {"request": "stop"})

    def _look(self) -> None:
        gone = [each for each in self._in("starting", "running", "paused") if is_dead(each.process)]
        if not is_readable(self._mailbox.descriptor):  # or its last reply may be there yet
            for member in (each for each in gone if each is not self._first):
                member.state = "ended" if member.state == "starting" else "lost"
        if self._is_first_run:
            self._strangers |= tree.strangers(self._first.process.pid, self._members)

    def _reply(self, has_waited: bool) -> Reply | None:
        if self._stopping:
            is_late = time.monotonic() > self._stopping + _STOPPING_S and self._first.last
            return self._last_reply() if is_late or not self._in("paused", "running") else None
        has_stopped = any(each.get("stopped") for each in self._arrivals)
        may_end = has_stopped or (self._arrivals and self._in("paused")) or self._turn.get("may_idle")
        if not may_end or not self._has_settled(has_waited, has_stopped):
            return None
        if has_stopped:
            self._stop()
            return self._reply(has_waited)
        if self._is_uneven and "for_s" in self._turn:
            self._turn = {}
            for member in self._in("paused"):
                self._release(member)
            return None
        for member in self._in("starting", "running"):
            member.is_awaited = False
        if self._ticks and self._first_arrival:  # the first step has the start-up
            self._step_s = max(self._first_arrival - self._began, 1e-6) / self._steps
        self._ticks = self._turn.get("until", self._ticks + self._steps)
        watched: Reply = next((each["watched"] for each in self._arrivals if "watched" in each), {})
        return {"ticks": self._ticks, "watched": watched, "arrivals": self._arrivals}

    def _has_settled(self, has_waited: bool, has_stopped: bool) -> bool:
        """Return whether no further process will pause in this turn."""
        awaited, now = [each for each in self._in("starting", "running") if each.is_awaited], time.monotonic()
        if self._arrivals and not awaited:
            return True
        if not has_waited:
            return False
        arrival = self._first_arrival or (now if self._arrivals else math.inf)
        self._first_arrival = arrival if self._arrivals else 0.0
        late_s = _LATE_S + (0 if has_stopped else min(2 * (arrival - self._began), _MOST_LATE_S))
        due = (max(arrival, each.since) + (_STARTING_S if each.state == "starting" else late_s) for each in awaited)
        if now > max(due, default=math.inf):
            return True
        family = Family([self._first.process.pid, *dict(tree.below(self._first.process.pid))])
        is_between_steps = not self._arrivals or any(each.has_paused for each in awaited)
        return self._rest.length_s(family, now) >= (_IDLE_BETWEEN_STEPS_S if is_between_steps else _IDLE_S)

    def _last_reply(self) -> Reply:
        assert self._first.last
        self._is_over, first = True, self._first.last
        others = [each.last for each in self._members.values() if each.last and each is not self._first]
        failure, own = self._failure, first.get("last", first)
        if failure is None and own.get("type") in _OF_ANOTHER and not self._in("lost"):
            failure = next((each for each in others if "error" in each), None)
        whole = merging.merged(own, others, failure, self._task.get("boundary", "")) | {"arrivals": self._arrivals}
        whole = merging.with_gaps(whole, self._unfollowed())
        return {"last": whole} if "last" in first else whole

    def _unfollowed(self) -> list[str]:
        strangers = [f"`{command}`" for pid, command in self._strangers.items() if pid not in self._members]
        silent = [each for each in self._in("lost", "running", "paused") if each is not self._first]
        return [*strangers, *(f"the process `{each.name}` to its end" for each in silent)]


def is_dead(process: signals.Process) -> bool:
    try:
        return not process.is_ours() or psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _is_last(reply: Reply) -> bool:
    return bool(reply.keys() & {"done", "error", "last", "skip"})

"""Follows a program's clock readings, which are plain numbers, from where it takes them to where it subtracts them."""

from __future__ import annotations

import datetime
import operator
import sys
import time
import timeit
from types import FrameType
from typing import Any, Callable

from torchmatrix.worker import patches
from torchmatrix.worker.outputs.fast_clock import CLOCKS, FastClock, moved
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.programs.loops import Loops
from torchmatrix.worker.programs.recorder import Mark, Recorder

_FEWEST_KEPT = 4096
_OUR_REFERENCES = 2  # the table's, and that of the call that counts them


class _Readings:
    """Knows a reading by its identity. Each is kept alive while the program holds it, so no id is used twice."""

    def __init__(self, recorder: Recorder, rate: int) -> None:
        self._recorder, self._fast, self._room = recorder, FastClock(rate, recorder.turns.now_s), _FEWEST_KEPT
        self._marks: dict[int, tuple[Any, Mark]] = {}

    def take(self, real: Callable[[], Any], frame: FrameType) -> Any:
        """Return a clock's reading, without the time spent waiting for other columns."""
        recorder, turns = self._recorder, self._recorder.turns
        began_s, place = turns.now_s(), recorder.place(frame)
        if place is None:
            now = real()
            return now if isinstance(now, datetime.datetime) else moved(now, self._fast.ahead_s(frame))
        recorder.leave_out(began_s)
        mark, began_s = recorder.mark(place, own_clock=True), turns.now_s()
        now, behind_s = real(), turns.paused_s - self._fast.ahead_s(frame)
        if isinstance(now, datetime.datetime):
            now = self._keep(now - datetime.timedelta(seconds=behind_s), mark)
        else:
            now = self._keep(now - (int(behind_s * 1e9) if isinstance(now, int) else behind_s), mark)
        recorder.leave_out(began_s)
        return now

    def pass_on(self, source: Any, value: Any) -> None:
        """Take a reading in other units, as in `time.time() * 1000`, for that reading."""
        if id(source) in self._marks and type(value) in (int, float):
            self._keep(value, self._marks[id(source)][1])

    def subtracted(self, later: Any, earlier: Any, frame: FrameType) -> None:
        if id(later) in self._marks and id(earlier) in self._marks:
            self._recorder.span(self._marks[id(earlier)][1], self._marks[id(later)][1], frame=frame)

    def _keep(self, value: Any, mark: Mark) -> Any:
        if len(self._marks) > self._room:
            held = list(self._marks.items())
            self._marks = {key: entry for key, entry in held if sys.getrefcount(entry[0]) > _OUR_REFERENCES}
            self._room = max(_FEWEST_KEPT, 2 * len(self._marks))
        if not isinstance(value, int) or abs(value) > 256:  # Python shares small integers
            self._marks[id(value)] = (value, mark)
        return value


class _Clock:
    """Not a function, which would become a method where a class keeps it as an attribute."""

    def __init__(self, real: Callable[[], float], readings: _Readings) -> None:
        self._real, self._readings = real, readings
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = "time"

    @dynamo.never_compiled
    def __call__(self) -> Any:
        if dynamo.is_tracing():
            return dynamo.untraced(self._real)
        return dynamo.untraced(self._readings.take, self._real, sys._getframe(1))

    def __reduce__(self) -> str:
        return self.__name__


class _PlainHooks:
    minus, times, over = operator.sub, operator.mul, operator.truediv
    timestamp = operator.methodcaller("timestamp")

    @staticmethod
    def moment(value: Any, *_: Any) -> Any:
        return value

    deadline = leaves = step = entered = passed = compared = moment


class Hooks:
    """What rewritten code calls."""

    def __init__(self, recorder: Recorder, readings: _Readings, step: Callable[[Any], Any], loops: Loops) -> None:
        self._recorder, self._readings, self.step, self._loops = recorder, readings, step, loops
        self.imported = recorder.turns.end_imports

    def __reduce__(self) -> Any:
        """Follow a function that is sent to another process by value, as joblib does, without the recorder."""
        return _PlainHooks, ()

    @dynamo.never_compiled
    def minus(self, left: Any, right: Any) -> Any:
        if not dynamo.is_tracing():
            dynamo.untraced(self._readings.subtracted, left, right, sys._getframe(1))
        return left - right

    @dynamo.never_compiled
    def times(self, left: Any, right: Any) -> Any:
        return self._scaled(self._scaled(left * right, left), right)

    @dynamo.never_compiled
    def over(self, left: Any, right: Any) -> Any:
        return self._scaled(left / right, left)

    @dynamo.never_compiled
    def timestamp(self, moment: Any) -> Any:
        return self._scaled(moment.timestamp(), moment)

    @dynamo.never_compiled
    def moment(self, value: Any) -> Any:
        if dynamo.is_tracing() or type(value) is not datetime.datetime:
            return value
        return dynamo.untraced(self._readings.take, _running_on(value), sys._getframe(1))

    @dynamo.never_compiled
    def deadline(self, outcome: Any, ends_loop: bool, first_line: int, last_line: int) -> Any:
        if not dynamo.is_tracing() and type(outcome) is bool:
            dynamo.untraced(self._recorder.poll, sys._getframe(1), first_line, last_line, outcome is ends_loop)
        return outcome

    @dynamo.never_compiled
    def leaves(self, line: int) -> None:
        if not dynamo.is_tracing():
            self._recorder.left_at.add(line)

    @dynamo.never_compiled
    def entered(self, iterable: Any, boundary: str) -> Any:
        if not dynamo.is_tracing():
            dynamo.untraced(self._loops.entered, boundary, iterable)
        return iterable

    @dynamo.never_compiled
    def compared(self, value: Any, boundary: str, number: int, is_left: bool) -> Any:
        if not dynamo.is_tracing():
            dynamo.untraced(self._loops.compared, boundary, number, is_left, value)
        return value

    @dynamo.never_compiled
    def passed(self, boundary: str) -> None:
        if not dynamo.is_tracing():
            dynamo.untraced(self._loops.passed, boundary)

    @dynamo.never_compiled
    def _scaled(self, value: Any, source: Any) -> Any:
        if not dynamo.is_tracing():
            dynamo.untraced(self._readings.pass_on, source, value)
        return value


hooks: Hooks  # this process's, once they are installed


def _running_on(moment: datetime.datetime) -> Callable[[], datetime.datetime]:
    taken = datetime.datetime.now(datetime.timezone.utc)
    return lambda: moment + (datetime.datetime.now(datetime.timezone.utc) - taken)


def install(recorder: Recorder, step: Callable[[Any], Any], loops: Loops, rate: int) -> None:
    """Replace the clocks, and give rewritten code its hooks. `step` decorates the function that `--step` names."""
    global hooks
    readings = _Readings(recorder, rate)
    for name in CLOCKS:
        patches.replace_on(time, name, lambda real: _Clock(real, readings), needed_by=["time"])
    patches.replace_on(timeit, "default_timer", lambda _: time.perf_counter, needed_by=["time"])
    hooks = Hooks(recorder, readings, step, loops)

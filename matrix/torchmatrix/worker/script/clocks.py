"""Clock readings that remember their line and record their own subtraction. Libraries still get plain ones."""

from __future__ import annotations

import builtins
import datetime
import sys
import time
import types
from typing import Any, Callable

from torchmatrix.worker.script.recorder import Mark, Recorder

_CLOCKS = ("time", "perf_counter", "monotonic")


class _Remembers:
    """Mixed into float and int."""

    mark: Mark
    recorder: Recorder
    plain: Any

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, _Remembers):
            self.recorder.span(other.mark, self.mark)
            return self.plain - other.plain
        return self.plain - other

    def __mul__(self, other: Any) -> Any:
        return self._scaled(self.plain * other, other)

    def __truediv__(self, other: Any) -> Any:
        return self._scaled(self.plain / other, other)

    __rmul__ = __mul__

    def _scaled(self, value: Any, factor: Any) -> Any:
        """Keep a reading in other units, as in `time.time() * 1000`, as that reading."""
        return _reading(value, self.mark, self.recorder) if type(factor) in (int, float) else value

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.plain), (self.plain,)


class _Seconds(_Remembers, float):
    pass


class _Nanoseconds(_Remembers, int):
    pass


def _reading(value: float, mark: Mark, recorder: Recorder) -> Any:
    reading = _Nanoseconds(value) if isinstance(value, int) else _Seconds(value)
    reading.plain, reading.mark, reading.recorder = value, mark, recorder
    return reading


class _Clock:
    """Not a function, which would become a method where a class keeps it as an attribute."""

    def __init__(self, real: Callable[[], float], recorder: Recorder) -> None:
        self._real, self._recorder = real, recorder
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = "time"

    def __call__(self) -> Any:
        place = self._recorder.place(sys._getframe(1))
        if place is None:
            return self._real()
        mark = self._recorder.mark(place)
        now, paused_s = self._real(), self._recorder.paused_s
        return _reading(now - (int(paused_s * 1e9) if isinstance(now, int) else paused_s), mark, self._recorder)

    def __reduce__(self) -> str:
        return self.__name__


def install(recorder: Recorder) -> None:
    import timeit

    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
        setattr(time, name, _Clock(getattr(time, name), recorder))
    timeit.default_timer = time.perf_counter
    _install_datetime(recorder)


def _install_datetime(recorder: Recorder) -> None:
    """Give the user's own `import datetime` a stand-in. Compiled libraries rely on the real class."""
    stand_in = types.ModuleType("datetime")
    vars(stand_in).update(vars(datetime), datetime=_moment_class(recorder))
    real_import = builtins.__import__

    def importing(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if name == "datetime" and not level and recorder.place(sys._getframe(1)):
            return stand_in
        return real_import(name, globals, locals, fromlist, level)

    builtins.__import__ = importing


def _moment_class(recorder: Recorder) -> type:
    real = datetime.datetime

    class AsReal(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real) if cls is Moment else super().__instancecheck__(value)

    def read(clock: Callable[[], datetime.datetime]) -> datetime.datetime:
        place = recorder.place(sys._getframe(2))
        if place is None:
            return clock()
        mark = recorder.mark(place)
        now = clock() - datetime.timedelta(seconds=recorder.paused_s)
        moment = Moment.combine(now.date(), now.timetz())
        moment.mark = mark
        return moment

    class Moment(datetime.datetime, metaclass=AsReal):
        mark: Mark | None = None

        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return read(lambda: real.now(tz))

        @classmethod
        def utcnow(cls) -> Any:
            return read(lambda: real.now(datetime.timezone.utc).replace(tzinfo=None))

        def timestamp(self) -> float:
            seconds = super().timestamp()
            return _reading(seconds, self.mark, recorder) if self.mark else seconds

        def __sub__(self, other: Any) -> Any:
            if self.mark and getattr(other, "mark", None):
                recorder.span(other.mark, self.mark)
            return super().__sub__(other)

        def __reduce_ex__(self, protocol: Any) -> Any:
            return real.combine(self.date(), self.timetz()).__reduce_ex__(protocol)

        def __repr__(self) -> str:
            return repr(real.combine(self.date(), self.timetz()))

    return Moment

"""`%timeit` and `%time`, for converted notebooks. They report to the recorder as a script's timers do."""

from __future__ import annotations

import ast
import re
import statistics
import sys
import timeit
from types import FrameType, SimpleNamespace
from typing import Any

from torchmatrix.worker.programs.recorder import Recorder

_OPTION = re.compile(r"\s*-(?:([nrp])\s*(\d+)|[qotc]+(?!\S))")
# IPython's own default is 7; here the rounds do the repeating.
_REPEATS = 2


class Magics:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def timeit_line(self, line: str) -> Any:
        options, statement = _options(line)
        return _timeit(options, "", statement, sys._getframe(1))

    def timeit_cell(self, line: str, body: str, last_line: int) -> Any:
        options, set_up = _options(line)
        return _timeit(options, set_up, body, sys._getframe(1))

    def time_line(self, line: str) -> Any:
        frame = sys._getframe(1)
        return self._time(line.strip(), frame, frame.f_lineno, frame.f_lineno)

    def time_cell(self, line: str, body: str, last_line: int) -> Any:
        frame = sys._getframe(1)
        return self._time(body, frame, frame.f_lineno + 1, last_line)

    def _time(self, source: str, frame: FrameType, first_line: int, last_line: int) -> Any:
        tree = ast.parse("\n" * (first_line - 1) + source, frame.f_code.co_filename)
        if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            code = compile(ast.Expression(tree.body[0].value), frame.f_code.co_filename, "eval")
        else:
            code = compile(tree, frame.f_code.co_filename, "exec")
        place = self._recorder.place(frame)
        assert place is not None
        start = self._recorder.mark(place)
        value = eval(code, frame.f_globals, frame.f_locals)
        end = self._recorder.mark(place._replace(line=last_line))
        self._recorder.span(start, end, frame=frame)
        print(f"Wall time: {end.clock_s - start.clock_s:.3g} s")
        return value


def _options(line: str) -> tuple[dict[str, int], str]:
    options = {}
    while match := _OPTION.match(line):
        if match[1]:
            options[match[1]] = int(match[2])
        line = line[match.end() :]
    return options, line.strip()


def _timeit(options: dict[str, int], set_up: str, statement: str, frame: FrameType) -> Any:
    names = frame.f_globals if frame.f_locals is frame.f_globals else {**frame.f_globals, **frame.f_locals}
    timer = timeit.Timer(statement or "pass", set_up or "pass", globals=names)
    number = options.get("n") or timer.autorange()[0]
    timings = [seconds / number for seconds in timer.repeat(options.get("r") or _REPEATS, number)]
    mean, spread = statistics.mean(timings), statistics.pstdev(timings)
    print(f"{mean:.3g} s per loop ({len(timings)} runs, {number} loops each)")
    return SimpleNamespace(
        average=mean, stdev=spread, best=min(timings), worst=max(timings), timings=timings, loops=number
    )

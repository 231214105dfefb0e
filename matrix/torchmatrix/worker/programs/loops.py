"""Follows the loops in the user's own files: which of them call a model, and which will go on for long."""

from __future__ import annotations

import ast
import math
import operator
import os
import sys
from types import FrameType
from typing import Any, Callable, NamedTuple

from torchmatrix.portable.names import LIGHTNINGS, LOOP
from torchmatrix.worker import patches
from torchmatrix.worker.process.failures import outwards

_WITHOUT_END = ("count", "cycle")
_REACHES = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_STEADY_APPROACH = 3  # readings in a row
_LEAVES = ("exit", "_exit", "quit")


class LoopText(NamedTuple):
    """A loop, as its syntax shows it."""

    boundary: str
    first_line: int
    last_line: int
    is_endless: bool
    may_leave: bool  # before its iterable is used up


def described(node: ast.For | ast.While, path: str) -> LoopText | None:
    """Return a loop that may be a program's main one. One that only feeds another, or calls nothing, is not."""
    inside = [each for line in node.body for each in ast.walk(line)]
    if any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in inside):
        return None
    if not any(isinstance(each, (ast.Call, ast.BinOp, ast.Await)) for each in inside):
        return None
    may_leave = bool(own_jumps(node, ast.Break)) or any(
        isinstance(each, (ast.Return, ast.Raise)) or _called(each) in _LEAVES for each in inside
    )
    if isinstance(node, ast.While):
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    else:
        is_endless = _called(node.iter) in _WITHOUT_END
    boundary = f"{LOOP}:line {node.lineno} of {os.path.basename(path)}"
    return LoopText(boundary, node.lineno, node.end_lineno or 0, is_endless and not may_leave, may_leave)


def bounds(node: ast.For | ast.While) -> list[ast.Compare]:
    """Return the comparisons that may end a loop once a counter gets to its bound, as in `if step > most: break`."""
    breaks = own_jumps(node, ast.Break)
    guards = (each for each in ast.walk(node) if isinstance(each, ast.If))
    tests = [each.test for each in guards if any(e in breaks or isinstance(e, ast.Return) for e in each.body)]
    tests += [node.test] if isinstance(node, ast.While) else []
    return [
        each
        for test in tests
        for each in ast.walk(test)
        if isinstance(each, ast.Compare) and len(each.ops) == 1 and isinstance(each.ops[0], _REACHES)
    ]


def own_jumps(node: ast.AST, kind: type) -> list[ast.AST]:
    """Return a loop's `break` or `continue` statements, without those of the loops inside it."""
    found: list[Any] = []
    waiting = list(getattr(node, "body", ()))
    while waiting:
        each = waiting.pop()
        found += [each] if isinstance(each, kind) else []
        waiting += each.orelse if isinstance(each, (ast.For, ast.AsyncFor, ast.While)) else ast.iter_child_nodes(each)
    return found


def _called(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))


def _length(iterable: Any) -> int:
    """Return how many passes a plain sequence or a data loader gives, and 0 where that is not known."""
    if type(iterable) is enumerate:
        iterable = iterable.__reduce__()[1][0]
    try:
        if type(iterable).__module__ == "torch.utils.data.dataloader":
            return len(iterable._index_sampler)  # the loader's own `len` would change how it warns
        return operator.length_hint(iterable) if type(iterable).__module__ == "builtins" else 0
    except OverflowError:
        return sys.maxsize
    except Exception:  # a sampler of the user's, or one without an end
        return 0


def _fit_left_s(trainer: Any, taken_s: float) -> float:
    """Return how long Lightning's trainer will go on. Its progress bar knows only of one epoch."""
    if trainer.early_stopping_callback or any(type(each).__name__ == "Timer" for each in trainer.callbacks):
        return 0.0
    counts = (trainer.max_epochs, trainer.current_epoch + 1), (trainer.max_steps, trainer.global_step + 1)
    return min((taken_s * (most - begun) / begun for most, begun in counts if (most or 0) > 0), default=math.inf)


class _Approach:
    """The distance between the two whole numbers of one comparison."""

    def __init__(self) -> None:
        self.left: Any = None
        self._first, self._began_s, self._distance, self._nearer = 0, 0.0, 0, 0

    def note(self, right: Any, now_s: float) -> None:
        distance = abs(right - self.left) if type(self.left) is int and type(right) is int else 0
        if distance > self._distance or not distance:
            self._first, self._began_s, self._nearer = distance, now_s, 0
        self._distance, self._nearer = distance, self._nearer + (0 < distance < self._distance)

    def left_s(self, now_s: float) -> float | None:
        """Return when the two will meet, if they have been coming nearer."""
        if self._nearer < _STEADY_APPROACH:
            return None
        return min(self._distance, sys.maxsize) * (now_s - self._began_s) / (self._first - self._distance)


class Loops:
    """Calls `note` with a loop's boundary after a pass, and with whether a model was called in that pass."""

    def __init__(self, note: Callable[[str, bool], None], now_s: Callable[[], float]) -> None:
        self._note, self._now_s = note, now_s
        self._texts: dict[str, list[LoopText]] = {}  # by file
        self.endless: set[str] = set()
        self._entered: dict[str, tuple[int, float]] = {}  # each loop's length, and when it began
        self._passes: dict[str, int] = {}  # since then
        self._calls_before: dict[str, int] = {}
        self._approaches: dict[str, dict[int, _Approach]] = {}  # by loop, and by the number of its bound
        self._fits: list[tuple[Any, float]] = []  # Lightning's trainers that are at work, and since when
        self.model_calls = 0

    def follow_lightning(self) -> None:
        def fit(real: Any, trainer: Any, *arguments: Any, **options: Any) -> Any:
            self._fits.append((trainer, self._now_s()))
            try:
                return real(trainer, *arguments, **options)
            finally:
                self._fits.pop()

        for package in LIGHTNINGS:
            patches.replace(f"{package}.trainer.trainer:Trainer.fit", patches.around(fit), needed_by=())

    def compared(self, boundary: str, number: int, is_left: bool, value: Any) -> None:
        """Note one side of a comparison that `bounds` has found."""
        approach = self._approaches.setdefault(boundary, {}).setdefault(number, _Approach())
        if is_left:
            approach.left = value if type(value) is int else None
        else:
            approach.note(value, self._now_s())

    def entered(self, boundary: str, iterable: Any) -> None:
        self._entered[boundary], self._passes[boundary] = (_length(iterable), self._now_s()), 0
        self._calls_before[boundary] = self.model_calls

    def passed(self, boundary: str) -> None:
        self._passes[boundary] = self._passes.get(boundary, 0) + 1
        before, self._calls_before[boundary] = self._calls_before.get(boundary, 0), self.model_calls
        self._note(boundary, self.model_calls > before)

    def add(self, path: str, texts: list[LoopText]) -> None:
        self._texts[path] = texts
        self.endless.update(each.boundary for each in texts if each.is_endless)

    def outlast(self, seconds: float, frame: FrameType | None) -> bool:
        """Return whether a loop around this frame, a trainer or a progress bar will run for this long yet."""
        if any(_fit_left_s(trainer, self._now_s() - began_s) > seconds for trainer, began_s in self._fits):
            return True
        for _, file, line in outwards(frame):
            around = (each for each in self._texts.get(file, ()) if each.first_line <= line <= each.last_line)
            if any(self._left_s(each) > seconds for each in around):
                return True
        bars = list(getattr(getattr(sys.modules.get("tqdm"), "tqdm", None), "_instances", ()))
        states = [bar.format_dict for bar in bars if getattr(bar, "total", None) and hasattr(bar, "start_t")]
        return any(each["rate"] and (each["total"] - each["n"]) / each["rate"] > seconds for each in states)

    def _left_s(self, loop: LoopText) -> float:
        """A loop that may be left is known to go on only while a counter comes nearer to its bound."""
        now_s, approaches = self._now_s(), self._approaches.get(loop.boundary, {}).values()
        ends_s = [left_s for each in approaches if (left_s := each.left_s(now_s)) is not None]
        if loop.is_endless or (loop.may_leave and not ends_s):
            return float("inf") if loop.is_endless else 0.0
        length, began_s = self._entered.get(loop.boundary, (0, 0.0))
        begun = self._passes.get(loop.boundary, 0) + 1
        return min([*ends_s, *[(length - begun) * (now_s - began_s) / begun] * bool(length)], default=0.0)

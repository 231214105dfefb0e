"""Sets up what a task's `late` order asks of a program's process, and gathers what it saw."""

from __future__ import annotations

import ast
import contextlib
import gc
import math
import os
import random
import shutil
import sys
from typing import Any, Callable

from torchmatrix.portable.messages import LateOrder, Task
from torchmatrix.worker import events, patches
from torchmatrix.worker.column import device
from torchmatrix.worker.comparing import draws
from torchmatrix.worker.late import marking, trainers
from torchmatrix.worker.late.crossing import Crossing, stored
from torchmatrix.worker.late.evaluations import Evaluations
from torchmatrix.worker.late.lines import Lines
from torchmatrix.worker.late.saving import SAVES, Saving
from torchmatrix.worker.late.shortening import Shortener
from torchmatrix.worker.late.uses import statements
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs.rewriting import Rewriter


class Late:
    def __init__(
        self,
        link: Link,
        task: Task,
        rewriter: Rewriter,
        steps: Callable[[], int],
        now_s: Callable[[], float],
        stop: Callable[[], None],
    ) -> None:
        order = self._order = task.get("late", {})
        self._link, self._rewriter, self._now_s, self._stop = link, rewriter, now_s, stop
        self._here, self._pid, self._most_calls = os.getcwd(), os.getpid(), math.inf
        self._lines = Lines(rewriter.sources) if order.get("covers") else None
        self._shortener: Shortener | None = None
        self._saving = Saving() if "passes" in order and self._lines else None
        weights = "" if (task.get("nproc") or 1) > 1 else order.get("weights", "")
        self._evaluations = Evaluations(weights, weights == order.get("folder"), self._updates)
        self._saves, self._has_lines, self._limit_s = False, False, order.get("limit_s", math.inf)
        if "passes" in order:
            shortener = self._shortener = Shortener(
                order["passes"], task.get("boundary", ""), steps, order.get("whole", 0)
            )
            shortener.on_work = self._on_work
            shortener.before_model = self._evaluations.before  # not a patch
            shortener.subscribe()
            if order["passes"]:
                rewriter.mark = lambda tree, path: marking.mark(tree, path, shortener)  # not a patch
                trainers.install(shortener)
        elif order:
            for source in SAVES.values():
                source.subscribe(self._on_save, needed_by=())
        if "seed" in order:
            _seed(order["seed"])
        if "folder" in order:
            link.afterwards = self._cross

    def resumed(self, limits: tuple[int | None, float] | None) -> None:
        if limits:
            self._most_calls, self._limit_s = math.inf if limits[0] is None else limits[0], limits[1]

    def forked(self) -> None:
        self._pid = os.getpid()

    def stepped(self) -> None:
        if self._shortener:
            self._shortener.note_update()
            self._on_work(None)

    def begin(self) -> None:
        _plant(self._order, self._here)
        if self._lines:
            self._lines.begin()

    def end(self) -> None:
        self._has_lines = bool(self._lines and self._lines.end())
        self._evaluations.end()
        if self._saving:
            self._saving.end()

    def read(self) -> dict[str, Any]:
        found: dict[str, Any] = {"saves": self._saves}
        if self._has_lines and self._lines:
            found.update(statements=self._statements(self._lines), lines=list(self._lines.seen))
        if shortener := self._shortener:
            found.update(
                path=shortener.path, calls=shortener.calls, step=shortener.work.steps, outputs=self._evaluations.outputs
            )
        if self._saving:
            found["loaded"] = [os.path.relpath(each, self._here) for each in self._saving.loaded]
        self._shortener = None  # the program has ended, and nothing stops it any more
        return found

    def _statements(self, lines: Lines) -> list[Any]:
        """Return each statement that uses torch: its file and line, whether it ran, and else the names in it."""
        found = []
        for path, source in self._rewriter.sources.items():
            with contextlib.suppress(RecursionError, SyntaxError):
                tree: Any = compile(source, path, "exec", ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                for line, last, uses in statements(tree):
                    has_run = any((path, each) in lines.seen for each in range(line, last + 1))
                    found.append((path, line, has_run, [] if has_run else uses))
        return found

    def _updates(self) -> int:
        return self._shortener.work.updates if self._shortener else 0

    def _on_save(self, call: events.Call) -> events.Listening:
        self._saves = True
        yield

    def _on_work(self, call: events.Call | None) -> None:
        if self._shortener is None or os.getpid() != self._pid:
            return
        if call and self._saving:
            self._saving.note_model(call)
            self._evaluations.after(call)
        if self._shortener.calls > self._most_calls or self._now_s() > self._limit_s:
            self._stop()

    def _cross(self, last: Any) -> Any:
        """Send the program's last reply. Then offer its files, and try another column's, as the controller asks."""
        assert self._saving
        self._shortener, crossing = None, Crossing(self._saving, self._here, self._order["folder"])
        if device.cuda_started():
            gc.collect()
            with contextlib.suppress(RuntimeError):  # a failed program may have left the device unusable
                sys.modules["torch"].cuda.empty_cache()
        turn = self._link.hand_over({"last": last})  # type: ignore[arg-type]
        while not turn.get("stop"):
            try:
                answer = {"taken": crossing.take(turn["take"])} if "take" in turn else crossing.offer()
            except Exception as error:
                answer = {"trouble": f"{type(error).__name__}: {error}"}
            turn = self._link.hand_over(answer)  # type: ignore[arg-type]
        return {"done": True, "turned_off": last.get("turned_off", []), "sources": last.get("sources", {})}


def _seed(seed: int) -> None:
    draws.seed_everything()
    if seed:
        random.seed(seed)
        patches.after_import("torch", lambda torch: torch.manual_seed(seed))


def _plant(order: LateOrder, here: str) -> None:
    """Put the files that a run has written where it left them, in this process's private view."""
    for name in order.get("planted", ()):
        with contextlib.suppress(FileNotFoundError):  # one that was too large to be handed over
            os.makedirs(os.path.dirname(path := os.path.join(here, name)), exist_ok=True)
            shutil.copyfile(stored(order["planted_from"], name), path)

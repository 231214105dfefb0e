"""Runs a program with its loops cut short: once in each column, or as a question's further processes."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from msgspec import to_builtins

from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN, Checked, Ended
from torchmatrix.portable.messages import LateOrder, Task
from torchmatrix.questions.base import Lab, Pair, Processes, Question, Watched
from torchmatrix.questions.late.observed import Covered, Side, Use

FIRST_PASSES = 2  # of each loop, which show how its numbers move
_LEAST_S, _MOST_STEPS = 30, 200  # the pass may take so long, or as long as so many steps, beyond its start-up
_WHOLE_S = 5  # a program that ends sooner is not cut short to get its files
_SLOWER = 4  # a process that is compared layer by layer, or the second column, may take so many times as long
_LONGEST_ERROR = 2000
_WHOLE_PASSES = 2000
_NO_END = 10**9  # steps
Reply = Mapping[str, Any]


def order_for(lab: Lab, pair: Pair, evaluates_whole: bool) -> LateOrder:
    checks = [pair.check(side) for side in pair.sides]
    step_s, longest_s = (max(getattr(each, name) or 0.0 for each in checks) for name in ("step_s", "longest_s"))
    is_brief = pair.is_whole and max(each.seconds or 0.0 for each in checks) < _WHOLE_S
    limit_s = lab.allowance_s(max(_LEAST_S, _MOST_STEPS * step_s) + 3 * longest_s)
    return {
        "passes": 0 if is_brief else FIRST_PASSES,
        "limit_s": limit_s,
        "seed": 0,
        "whole": _WHOLE_PASSES * evaluates_whole,
    }


def digest(case: Case, reply: Reply) -> Covered:
    seen = reply.get("late", {})
    statements: list[Any] = [(case.short_name(file), *rest) for file, *rest in seen.get("statements", ())]
    return Covered(
        run=tuple((file, line) for file, line, has_run, _ in statements if has_run),
        not_run=tuple((file, line) for file, line, has_run, _ in statements if not has_run),
        uses=tuple(
            Use(file, line, at, name, tuple(words)) for file, line, _, uses in statements for at, name, words in uses
        ),
        saves=seen.get("saves", False),
    )


class Passes:
    """Starts the passes of one pair, watched for these questions."""

    def __init__(self, lab: Lab, pair: Pair, questions: Sequence[Question[Any]], evaluates_whole: bool = False) -> None:
        self.lab, self.pair, self._questions, self.order = lab, pair, questions, order_for(lab, pair, evaluates_whole)

    def options(self, order: LateOrder) -> Task:
        whole: Task = {"watch": {}}
        for each in (question.options(self.pair.case) for question in self._questions):
            whole |= each | {"watch": whole["watch"] | each.get("watch", {})}
        return whole | {"surveys": True, "late": self.order | order | {"covers": True}}

    def alone(self, column: str, order: LateOrder, after: Reply | None = None) -> Reply:
        with self.lab.together(self.pair.case, {column: (column, self.options(order))}) as processes:
            return self.run(processes, column, after)

    def run(self, processes: Processes, column: str, after: Reply | None) -> Reply:
        """Run a pass to its end. It goes no further than the other column's, where that one ran out of time."""
        limit_s = self.order["limit_s"] * (_SLOWER if after and "late" in after else 1)
        most_calls = max(0, after["late"]["calls"] - 1) if after and after.get("stopped") and "late" in after else None
        reply = self.ask(processes, column, {"orders": {"late": [most_calls, limit_s]}}, limit_s)
        return {**reply["last"], "waits": True} if "last" in reply else reply

    def ask(self, processes: Processes, column: str, turn: Reply, limit_s: float = 0.0) -> Reply:
        """A process stops itself where it calls a model. One that is busy with something else is ended from here."""
        deadline = time.monotonic() + 2 * (limit_s or self.order["limit_s"]) + _LEAST_S
        processes.send(column, turn)
        reply = processes.reply(column, lambda: time.monotonic() > deadline)
        return {"stopped": True} if reply.get("has_stalled") or reply.get("has_timed_out") else reply

    def side(self, column: str, reply: Reply) -> Side:
        case, seen = self.pair.case, reply.get("late", {})
        timing = self.pair.log.timings.get(case.id)
        passes = reply.get("passes", {}).get(timing.steps.boundary if timing and timing.steps else "", {})
        stamps_s = passes.get("stamps_s", [])
        checked = Checked(
            case=case.id,
            column=column,
            steps=passes.get("count", 0),
            stopped=reply.get("stopped", False),
            processes=reply.get("processes") or 1,
            seconds=reply.get("seconds") or passes.get("last_s"),
            has_compiled=reply.get("has_compiled", False),
            watched={each.name: to_builtins(each.digest(case, reply, stamps_s)) for each in self._questions},
        )
        path = [[os.path.basename(name), *counts] for name, *counts in seen.get("path", ())]
        return Side(
            checked=checked,
            ended=_ended(case, column, reply, seen.get("step", 0)) if "error" in reply else None,
            covered=digest(case, reply),
            path=hashlib.sha256(repr(path).encode()).hexdigest()[:16],
            calls=seen.get("calls", 0),
            step=seen.get("step", 0),
            loaded=tuple(seen.get("loaded", ())),
        )

    @contextlib.contextmanager
    def baseline_files(self) -> Iterator[LateOrder]:
        """Give the order that starts a process from the files of a new pass of the baseline."""
        base = self.pair.base
        with self.lab.exchange() as folder:
            with self.lab.together(self.pair.case, {base: (base, self.offering(folder))}) as processes:
                offered = self.ask(processes, base, {}) if self.run(processes, base, None).get("waits") else {}
            yield {"planted": offered.get("written", []), "planted_from": folder}

    def offering(self, folder: str, of_baseline: str = "") -> Task:
        options = self.options({"folder": folder})
        if any(each.name == "result" for each in self._questions) and not self.pair.is_whole:
            options["late"]["weights"] = of_baseline
            options["watch"] |= {"written": {"shared": []}}
        timing = self.pair.log.timings.get(self.pair.case.id)
        return options | {"exchange": folder, "imports_first": bool(of_baseline and timing and timing.imports_first)}


def _ended(case: Case, column: str, reply: Reply, step: int) -> Ended:
    file, line, code = reply.get("place") or ("", 0, "")
    return Ended(
        stage=MAIN,
        case=case.id,
        column=column,
        status="failed",
        message=plain(reply["error"]),
        traceback=reply.get("traceback", ""),
        file=case.short_name(file),
        line=line,
        code=code,
        step=step,
        process=reply.get("process"),
        functions=tuple(reply.get("functions", ())),
    )


def plain(error: str) -> str:
    """Return an error on one line, without colours."""
    text = " ".join(re.sub(r"\x1b\[[\d;]*m", "", error).split())
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR].rpartition(' ')[0]} ..."


class ShortLab:
    """A lab in which every process of the program has its loops cut short."""

    def __init__(self, lab: Lab, order: LateOrder, is_past: Callable[[Reply], bool] = lambda reply: False) -> None:
        self._lab, self._is_past = lab, is_past
        self._order: LateOrder = order | {"limit_s": _SLOWER * order["limit_s"]}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lab, name)

    def allowance_s(self, wanted_s: float) -> float:
        """A look that stops early would not get to the late code."""
        return self._lab.allowance_s(max(wanted_s, self._order["limit_s"]))

    def watch(self, case: Case, column: str, options: Task, steps: int | None = None) -> Watched:
        """A failure does not count where `is_past` says that it comes after what is being looked for."""
        watched = self._lab.watch(
            case, column, options | {"late": options.get("late", {}) | self._order}, steps or _NO_END
        )
        return watched._replace(error="") if watched.error and self._is_past(watched.reply) else watched

    def together(self, case: Case, roles: Mapping[str, tuple[str, Task]]) -> AbstractContextManager[Processes]:
        order = self._order.copy()
        del order["seed"]  # the comparison seeds its processes itself
        return self._lab.together(case, {role: (c, own | {"late": order}) for role, (c, own) in roles.items()})

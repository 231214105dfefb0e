"""Runs a program as `python script.py` would, to its end or to one of its steps."""

from __future__ import annotations

import ast
import atexit
import builtins
import inspect
import os
import sys
import traceback
import types
from typing import NoReturn

from torchmatrix.portable.messages import ScriptRan, Task
from torchmatrix.worker import patches
from torchmatrix.worker.loaders import loader
from torchmatrix.worker.process import failures
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs import endings
from torchmatrix.worker.programs.ranks import Ranks
from torchmatrix.worker.tasks.watching import Watch


def perform(link: Link, task: Task) -> ScriptRan:
    log_start, ranks = os.path.getsize(task["log"]), Ranks(link, task)
    watch = Watch(link, task)
    code, main = _load(task, watch)

    def exit_error(leaving: SystemExit, frames: list[traceback.FrameSummary]) -> Misuse | None:
        if leaving.code not in (None, 0):
            return endings.exit_failure(leaving.code, task["log"], log_start, watch.recorder.is_users)
        watch.recorder.left_at.update(
            [each.lineno or 0 for each in frames if watch.recorder.is_users(each.filename)][-1:]
        )
        return None

    def end_at_once(leaving: BaseException) -> NoReturn:
        frames = traceback.extract_stack()
        error = exit_error(leaving, frames) if isinstance(leaving, SystemExit) else leaving
        link.end_with(failures.failure(error, frames) if error else watch.ended())

    patches.replace_on(builtins, "input", lambda _: _refuse_input, needed_by=())
    atexit._clear()
    watch.wait_for_turn()
    endings.intercept_exits(end_at_once)
    watch.following.begin_first(task)
    watch.begin()
    ranks.start()
    try:
        try:
            _execute(code, main)
        except SystemExit as leaving:
            if error := exit_error(leaving, traceback.extract_tb(leaving.__traceback__)):
                raise error.with_traceback(leaving.__traceback__) from None
        watch.helpers.wait()
        ranks.finish()
    except Exception:
        ranks.let_others_fail_first()
        raise
    return watch.ended(then=atexit._run_exitfuncs)


def _load(task: Task, watch: Watch) -> tuple[types.CodeType, types.ModuleType]:
    path, loading = task["file"], loader(task["loader"])
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv, sys.modules["__main__"] = [task["typed"], *task["args"]], main  # not a patch
    text = loading.prepare(task, main, watch.recorder)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if text.cells else 0
    return watch.rewriter.compile(text.code, text.file or path, is_main=True, flags=flags | text.future_flags), main


def _execute(code: types.CodeType, main: types.ModuleType) -> None:
    if code.co_flags & inspect.CO_COROUTINE:  # a notebook with `await` in a cell
        import asyncio

        asyncio.run(eval(code, vars(main)))
    else:
        exec(code, vars(main))


def _refuse_input(prompt: object = "") -> str:
    raise Misuse(f"line {sys._getframe(1).f_lineno} calls input(), and nobody can answer; pass the value with --args")

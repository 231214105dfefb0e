"""Runs a program as `python script.py` would, to its end or to one of its steps."""

from __future__ import annotations

import ast
import atexit
import builtins
import inspect
import multiprocessing.process
import os
import sys
import threading
import traceback
import types
from typing import Any

from torchmatrix.portable.messages import ScriptRan, Task
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.loaders import loader
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs.ranks import Ranks
from torchmatrix.worker.tasks.watching import Watch


def perform(link: Link, task: Task) -> ScriptRan:
    ranks = Ranks(link, task)
    watch = Watch(link, task)
    code, main = _load(task, watch)
    builtins.input = _refuse_input
    atexit._clear()
    started = _note_processes()
    watch.wait_for_turn()
    if ranks.start() == 0:
        watch.begin()
    try:
        _execute(code, main, watch)
        _wait_for_helpers(started)
        ranks.finish()
    except Exception:
        ranks.let_others_fail_first()
        raise
    watch.end()
    atexit._run_exitfuncs()
    return watch.reply()


def _load(task: Task, watch: Watch) -> tuple[types.CodeType, types.ModuleType]:
    path, loading = task["file"], loader(task["loader"])
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv, sys.modules["__main__"] = [task["typed"], *task["args"]], main
    text = loading.prepare(task, main, watch.recorder)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if text.cells else 0
    return watch.rewriter.compile(text.code, text.file or path, is_main=True, flags=flags | text.future_flags), main


def _execute(code: types.CodeType, main: types.ModuleType, watch: Watch) -> None:
    try:
        if code.co_flags & inspect.CO_COROUTINE:  # a notebook with `await` in a cell
            import asyncio

            asyncio.run(eval(code, vars(main)))
        else:
            exec(code, vars(main))
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            said = str(leaving.code).replace(f"{sys.executable}: ", "")  # how runpy says that there is no such module
            ending = (
                said if said != str(leaving.code) else f"the script ended with sys.exit({said}); arguments go in --args"
            )
            raise Misuse(ending).with_traceback(leaving.__traceback__) from None
        frames = [
            each for each in traceback.extract_tb(leaving.__traceback__) if watch.recorder.is_users(each.filename)
        ]
        watch.recorder.left_at.update(each.lineno or 0 for each in frames[-1:])


def _note_processes() -> list[Any]:
    """Return a list that gains each process that the script starts with `multiprocessing`."""
    started: list[Any] = []
    base: Any = multiprocessing.process.BaseProcess
    real = base.start

    def start(process: Any) -> None:
        real(process)
        if not process.daemon:  # a pool's or a loader's workers report to their owner
            started.append(process)

    base.start = start
    # A stopped program cannot remove the folder that its workers talk through.
    multiprocessing.current_process()._config["tempdir"] = os.environ[SCRATCH]  # type: ignore[attr-defined]
    return started


def _wait_for_helpers(started: list[Any]) -> None:
    for thread in threading.enumerate():
        # Pools wait for work until the interpreter's own exit tells them to stop.
        idle_pool = thread.name.startswith("ThreadPoolExecutor") or type(thread).__name__ == "_ExecutorManagerThread"
        if thread is not threading.current_thread() and not thread.daemon and not idle_pool:
            thread.join()
    for process in started:
        if not process._closed and (process.exitcode or 0) > 0:
            raise Misuse(f"the script's {process.name} exited with status {process.exitcode}; the log has its error")


def _refuse_input(prompt: object = "") -> str:
    raise Misuse(f"line {sys._getframe(1).f_lineno} calls input(), and nobody can answer; pass the value with --args")

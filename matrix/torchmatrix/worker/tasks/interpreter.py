"""Watches a new interpreter that a program has started, from before it runs its script."""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import json
import os
import sys
from typing import Any

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import patches
from torchmatrix.worker.process import failures
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.process.sources import SourceWatch
from torchmatrix.worker.programs import starts
from torchmatrix.worker.tasks.following import TASK
from torchmatrix.worker.tasks.watching import Watch


def follow() -> None:
    with open(os.path.join(os.environ[SCRATCH], TASK)) as file:
        task, folders = json.load(file)
    sources = SourceWatch(task)

    def conclude(reply: Any) -> Any:
        return {**reply, "sources": sources.digests()}

    start, link = starts.inherited(), Link(None, None, conclude)
    watch = Watch(link, task, is_first=False)
    for folder in folders:
        watch.recorder.add_folder(folder)
    failures.watch_threads(link)
    failures.tell_stack_when_asked()
    watch.begin(start.at_s)
    watch.following.begin_other(start)
    atexit.register(watch.following.leave)

    def failing(real: Any, kind: Any, error: BaseException, trace: Any) -> None:
        watch.following.leave(error if isinstance(error, Exception) else None)
        real(kind, error, trace)

    patches.replace_on(sys, "excepthook", patches.around(failing), needed_by=())
    _rewrite_main(watch)


def _rewrite_main(watch: Watch) -> None:
    """Compile the script with our hooks. Neither Python nor a spawned process loads it as they would a module."""

    def is_users(path: str) -> bool:
        if not failures.is_library(path) and path.endswith(".py"):
            watch.recorder.add_folder(os.path.dirname(os.path.realpath(path)))
        return watch.recorder.is_users(path)

    def compiled(path: str) -> Any:
        with open(path, "rb") as file:
            return watch.rewriter.compile(file.read(), path, is_main=True)

    def from_file(real: Any, *arguments: Any) -> Any:
        found, path = real(*arguments), os.fsdecode(arguments[-1])
        if not is_users(path):
            return found
        return (compiled(path), found[1]) if isinstance(found, tuple) else compiled(path)

    def run_file(event: str, given: Any) -> None:
        if event == "cpython.run_file" and os.path.isfile(path := os.path.abspath(given[0])) and is_users(path):
            main, loader = vars(sys.modules["__main__"]), importlib.machinery.SourceFileLoader("__main__", path)
            main.update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
            exec(compiled(path), main)
            raise SystemExit

    patches.replace("runpy:_get_code_from_file", patches.around(from_file), needed_by=())
    vars(run_file)["__cantrace__"] = True
    sys.addaudithook(run_file)

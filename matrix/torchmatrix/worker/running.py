"""Runs a script as `python script.py` would."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import sys
import threading
import types
from time import perf_counter
from typing import Any, Callable

from torchmatrix.messages import ScriptRan, Task
from torchmatrix.worker import device, profiling
from torchmatrix.worker.bench import Misuse
from torchmatrix.worker.link import Link
from torchmatrix.worker.loaders import loader
from torchmatrix.worker.memory import MemoryWatch
from torchmatrix.worker.script import clocks, timers
from torchmatrix.worker.script.recorder import Recorder
from torchmatrix.worker.script.transfers import TransferWatch


def perform(link: Link, task: Task) -> ScriptRan:
    path = task["file"]
    recorder = Recorder(link, path, synchronized=not task.get("unsynchronized"))
    watch = TransferWatch(recorder)
    code, main = _load(task, recorder)

    def adopt(torch: Any) -> None:
        device.apply_settings(task)
        timers.install_events(recorder, torch)
        if task.get("watch_transfers"):
            watch.install(torch)

    if task.get("profiler"):
        import torch  # noqa: F401
    torch_import = _TorchImport(adopt)
    timers.install_timeit(recorder)
    clocks.install(recorder)
    builtins.input = _refuse_input
    atexit._clear()
    profiler = profiling.profiler(task) if task.get("profiler") else None
    memory = MemoryWatch(types.SimpleNamespace(type="cpu"))
    sys.argv, sys.modules["__main__"] = [task["typed"], *task["args"]], main
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))

    recorder.wait_for_turn({"readings": 0})
    with profiler or contextlib.nullcontext():
        began = perf_counter()
        _execute(code, main)
        device.synchronize_if_used()
        seconds = perf_counter() - began - recorder.paused_s - torch_import.seconds
    recorder.may_pause = False
    atexit._run_exitfuncs()
    if profiler:
        del sys.path[0]
        return {"done": True, "tables": profiler.tables(1)}
    return {
        "done": True,
        "seconds": seconds,
        "regions": recorder.regions(),
        "memory": {**({} if torch_import.seconds else memory.read()), **_device_memory()},
        "transfers": list(watch.found.values()),
        "used_device": device.cuda_started(),
    }


def _load(task: Task, recorder: Recorder) -> tuple[types.CodeType, types.ModuleType]:
    path, loading = task["file"], loader(task["loader"])
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    loading.prepare(path, main, recorder)
    return compile(loading.read(path).code, path, "exec", dont_inherit=True), main


def _execute(code: types.CodeType, main: types.ModuleType) -> None:
    try:
        exec(code, vars(main))
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise Misuse(f"the script ended with sys.exit({leaving.code}); arguments go in --args").with_traceback(
                leaving.__traceback__
            ) from None
    for thread in threading.enumerate():
        # Pools wait for work until the interpreter's own exit tells them to stop.
        idle_pool = thread.name.startswith("ThreadPoolExecutor") or type(thread).__name__ == "_ExecutorManagerThread"
        if thread is not threading.current_thread() and not thread.daemon and not idle_pool:
            thread.join()


def _device_memory() -> dict[str, int]:
    if not device.cuda_started():
        return {}
    cuda = sys.modules["torch"].cuda
    return {"allocated": cuda.max_memory_allocated(), "reserved": cuda.max_memory_reserved()}


def _refuse_input(prompt: object = "") -> str:
    raise Misuse(f"line {sys._getframe(1).f_lineno} calls input(), and nobody can answer; pass the value with --args")


class _TorchImport:
    """Adopts torch at once, or, in a new interpreter, when the script has imported it. That import is not timed."""

    def __init__(self, adopt: Callable[[Any], None]) -> None:
        self.seconds = 0.0
        self._adopt, self._real = adopt, builtins.__import__
        if "torch" in sys.modules:
            adopt(sys.modules["torch"])
        else:
            builtins.__import__ = self._import

    def _import(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name.partition(".")[0] == "torch" and "torch" not in sys.modules:
            began = perf_counter()
            self._adopt(self._real("torch"))
            self.seconds = perf_counter() - began
        return self._real(name, *arguments, **options)

"""Follows the ways in which a program ends: its exits, and those of the processes that it starts."""

from __future__ import annotations

import contextlib
import multiprocessing.process
import os
import re
import signal
import sys
import threading
from typing import Any, Callable, NoReturn

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import events, patches
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import flush_output

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL)
_NEEDED_BY = ("failure",)
POOLS = ("multiprocessing.", "concurrent.", "joblib.", "loky.")
_TAIL_BYTES = 20_000
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.M)
_FAILED_TEST = re.compile(r"^(?:FAIL|ERROR): .*|^FAILED \S+::.*", re.M)
_ERROR = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.M)


class Helpers:
    """The threads and processes that a program starts."""

    def __init__(self) -> None:
        self._processes: list[Any] = []
        self._servers: list[Any] = []  # those of managers and executors, which Python ends by itself
        self._programs: list[Any] = []
        self._signalled: set[int] = set()  # by the program itself
        events.PROCESS_START.subscribe(self._on_process, needed_by=_NEEDED_BY)
        events.PROGRAM_START.subscribe(self._on_program, needed_by=_NEEDED_BY)
        events.KILL.subscribe(self._on_kill, needed_by=_NEEDED_BY)
        # A stopped program cannot remove the folder that its workers talk through.
        multiprocessing.current_process()._config["tempdir"] = os.environ[SCRATCH]  # type: ignore[attr-defined]

    def forked(self) -> None:
        self._processes, self._servers, self._programs = [], [], []

    def wait(self) -> None:
        """Wait as Python does before it exits."""
        for thread in threading.enumerate():
            # Pools wait for work until the interpreter's own exit tells them to stop.
            is_pool = thread.name.startswith("ThreadPoolExecutor") or type(thread).__name__ == "_ExecutorManagerThread"
            if thread is not threading.current_thread() and not thread.daemon and not is_pool:
                thread.join()
        for process in self._processes:
            if not process._closed and not process.daemon and process not in self._servers:
                process.join()

    def require_no_failure(self) -> None:
        """Raise Misuse if a helper has failed, which leaves its work undone."""
        for process in (each for each in self._processes if not each._closed):
            # A pool's or a loader's workers report an error to their owner.
            if ((process.exitcode or 0) > 0 and not process.daemon) or self._crashed(process.pid, process.exitcode):
                raise Misuse(f"the program's {process.name} {_how(process.exitcode)}; the log has its output")
        for program in self._programs:
            if self._crashed(program.pid, program.returncode):
                raise Misuse(f"{_command(program)}, which the program started, {_how(program.returncode)}")

    def failed_programs(self) -> list[str]:
        """Return the Pythons that it started and that failed. Other programs often fail by design, as probes do."""
        failed = [each for each in self._programs if (each.returncode or 0) > 0 and "python" in _command(each)]
        return sorted({f"a Python that exited with status {each.returncode}" for each in failed})

    def _crashed(self, pid: int, status: int | None) -> bool:
        return -(status or 0) in _CRASHES and pid not in self._signalled

    def _on_process(self, call: events.Call) -> events.Listening:
        process = call.arguments[0]
        module = getattr(getattr(process, "_target", None), "__module__", None) or ""  # gone once it has started
        yield
        self._processes.append(process)
        self._servers += [process] if module.startswith(POOLS) else []

    def _on_program(self, call: events.Call) -> events.Listening:
        yield
        self._programs.append(call.arguments[0])

    def _on_kill(self, call: events.Call) -> events.Listening:
        self._signalled.add(call.arguments[0])
        yield


def _command(program: Any) -> str:
    first = program.args[0] if isinstance(program.args, (list, tuple)) else str(program.args).split()[0]
    return os.path.basename(os.fsdecode(first))


def _how(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was killed by {signal.Signals(-status).name}"


def intercept_exits(end: Callable[[BaseException], NoReturn]) -> None:
    """Call `end` in place of leaving or replacing this process. Its forked copies still can."""
    pid = os.getpid()

    def ending(error: Callable[..., BaseException]) -> patches.Make:
        return lambda real: lambda *given: end(error(*given)) if os.getpid() == pid else real(*given)

    def replaced(path: Any, *_: Any) -> Misuse:
        advice = "If that is to set a variable, set it before you start torchmatrix"
        return Misuse(f"it replaces its own process with {os.path.basename(path)}, which cannot be followed. {advice}")

    for name, error in (("_exit", SystemExit), ("execv", replaced), ("execve", replaced)):
        patches.replace_on(os, name, ending(error), needed_by=_NEEDED_BY)


def exit_failure(code: object, log: str, start: int, is_users: Callable[[str], bool]) -> Misuse:
    """Return the failure of a program that exits with an error, from the end of its output."""
    if not isinstance(code, int):
        return Misuse(str(code).replace(f"{sys.executable}: ", ""))  # how runpy says that there is no such module
    text = ""
    flush_output()
    with contextlib.suppress(OSError), open(log, "rb") as file:
        file.seek(max(start, os.path.getsize(log) - _TAIL_BYTES))
        text = os.fsdecode(file.read())
    lines = [*_FAILED_TEST.findall(text)[-1:], *_ERROR.findall(text)[-1:]] or text.strip().splitlines()[-1:]
    advice = "; arguments go in --args" if re.search(r"(?im)^usage:", text) else ""
    error = Misuse(": ".join([f"it exited with status {int(code)}", *lines]) + advice)
    error.place = next(((file, int(line)) for file, line in reversed(_FRAME.findall(text)) if is_users(file)), None)
    return error

"""Starts the server as `python` would, in a fork of this process, and tells what has become of it."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import itertools
import os
import re
import signal
import socket
import sys
import threading
import time
import types
from os import _exit
from time import perf_counter
from typing import Any, NoReturn

from torchmatrix import signals
from torchmatrix.portable.family import Family
from torchmatrix.portable.messages import Failure, Task
from torchmatrix.portable.names import SCRATCH, STACKS
from torchmatrix.worker.files.journal import Journal
from torchmatrix.worker.loaders import loader
from torchmatrix.worker.process import failures
from torchmatrix.worker.process.link import Link, flush_output
from torchmatrix.worker.programs import endings
from torchmatrix.worker.programs.imports import ImportWatch
from torchmatrix.worker.programs.recorder import Recorder
from torchmatrix.worker.programs.turns import Turns
from torchmatrix.worker.servers import inside, readings

_FAILED = "failed"
_READING_S, _STACK_S = 20, 0.1
_TAIL_BYTES = 100_000
_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'File "(.+)", line (\d+),? in (\S+)')
_INSTALLED = re.compile(r"-packages/(.+?)(?:/__init__)?\.py$")
_ERROR = re.compile(r"^[ |]*([\w.]*(?:Error|Exception|Exit|Timeout)\b.*(?:\n\t.*)*)", re.M)  # torch indents its advice


class Server:
    def __init__(self, link: Link, task: Task) -> None:
        self._log, self._log_start, self._scratch = task["log"], os.path.getsize(task["log"]), os.environ[SCRATCH]
        self._status: int | None = None
        self._attending: list[socket.socket] = []  # a connection from each of its Pythons
        self._calls = socket.socket(socket.AF_UNIX)
        self._calls.bind(address := f"\0{self._scratch[-80:]}")
        self._calls.listen(socket.SOMAXCONN)
        self._calls.setblocking(False)
        self.began_s = perf_counter()
        flush_output()
        if not (pid := os.fork()):
            self._calls.close()
            self._run(link, task, address)
        self._process = signals.identify(pid)

    @property
    def status(self) -> int | None:
        """None while it runs, and negative for a signal."""
        if self._status is None and (found := os.waitpid(self._process.pid, os.WNOHANG))[0]:
            self._status = -os.WTERMSIG(found[1]) if os.WIFSIGNALED(found[1]) else os.WEXITSTATUS(found[1])
        return self._status

    def family(self) -> Family:
        return Family([self._process.pid, *(each.pid for each in signals.descendants(self._process))])

    def passed(self) -> None:
        """Tell its watchers that a request has ended."""
        self._tell(inside.PASSED)

    def seen(self) -> dict[str, Any]:
        """Have each of its processes read its watchers, and return all that they saw."""
        self._tell(inside.READ)
        deadline = time.monotonic() + _READING_S
        for connection in self._attending:
            with contextlib.suppress(OSError), connection:
                connection.settimeout(max(0.01, deadline - time.monotonic()))
                connection.recv(1)
        self._attending = []
        return readings.joined([each[0] for each in Journal(self._scratch, inside.SEEN).entries() if len(each) == 1])

    def failure(self, when: str) -> Failure:
        """Return why it has ended."""
        for (failure,) in Journal(self._scratch, _FAILED).entries():
            return failure  # type: ignore[no-any-return]
        status = self.status or 0
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        return self.with_logged_error(f"the server {how if status else 'ended'} {when}")

    def logged_errors(self) -> int:
        """Return how many tracebacks it has printed."""
        with open(self._log, "rb") as file:
            file.seek(self._log_start)
            return sum(_TRACEBACK.encode() in line for line in file)

    def with_logged_error(self, said: str) -> Failure:
        """Return a failure with the last traceback that it has printed, since servers catch their handlers' errors."""
        _, found, text = self._output().rpartition(_TRACEBACK)
        if not found:
            return {"error": said}
        error = _ERROR.search(text)
        text = text[: error.end()] if error else text
        frames: list[Any] = [(file, int(line), name) for file, line, name in _FRAME.findall(text)]
        below = reversed(list(itertools.takewhile(lambda each: failures.is_library(each[0]), reversed(frames))))
        installed = [(module, name) for file, _, name in below for module in _INSTALLED.findall(file)]
        return {
            "error": f"{error[1][:4000].rstrip('. ')}; {said}" if error else said,
            "place": failures.users_place(each[:2] for each in frames),
            "functions": [f"{module.replace('/', '.')}:{name}" for module, name in installed],
            "frames": frames,
            "traceback": found + text[-8000:],
        }

    def last_lines(self, count: int) -> list[str]:
        return [" ".join(line.split()) for line in self._output().strip().splitlines()[-count:]]

    def place(self) -> Any:
        """Return the user's line at which its first process is."""
        self._process.send(signal.SIGURG)
        time.sleep(_STACK_S)
        lines = (each[1] for each in Journal(self._scratch, STACKS).entries())
        frames = [found.groups() for found in map(_FRAME.search, lines) if found]
        return failures.users_place((file, int(line)) for file, line, _ in reversed(frames))

    def _output(self) -> str:
        with open(self._log, "rb") as file:
            file.seek(max(self._log_start, os.path.getsize(self._log) - _TAIL_BYTES))
            return re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace"))

    def _tell(self, order: bytes) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._attending.append(self._calls.accept()[0])
        for connection in self._attending[:]:
            try:
                connection.send(order, socket.MSG_DONTWAIT)
            except BlockingIOError:
                pass  # it is behind, and its next reading covers this request too
            except OSError:
                self._attending.remove(connection)
                connection.close()

    def _run(self, link: Link, task: Task, address: str) -> NoReturn:
        pid, status = os.getpid(), 1
        recorder = Recorder(Turns(link, dict, lambda _: None), task["file"], {}, False)  # type: ignore[arg-type]
        try:
            atexit._clear()
            imports = ImportWatch(recorder.turns)
            imports.before_library = inside.prepare(task, self.began_s, address, lambda: imports.size_bytes).loading
            _execute(task, recorder)
            status = 0
        except SystemExit as leaving:
            status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
            if status and os.getpid() == pid:
                error = endings.exit_failure(leaving.code, self._log, self._log_start, recorder.is_users)
                Journal(self._scratch, _FAILED).add(failures.failure(error.with_traceback(leaving.__traceback__)))
        except BaseException as error:
            failure = failures.failure(error)
            if os.getpid() == pid:  # and not a worker that it has forked
                Journal(self._scratch, _FAILED).add(failure)
        finally:
            try:
                if not status:
                    threading._shutdown()  # type: ignore[attr-defined]
                atexit._run_exitfuncs()
                flush_output()
            finally:
                _exit(status)


def _execute(task: Task, recorder: Recorder) -> None:
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv, sys.modules["__main__"] = [task["typed"], *task["args"]], main  # not a patch
    text = loader(task["loader"]).prepare(task, main, recorder)
    exec(compile(text.code, text.file or task["file"], "exec", text.future_flags, dont_inherit=True), vars(main))

"""Runs real workers: a parent process for each column, and the children that it forks."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from torchmatrix import signals
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.workers import logs
from torchmatrix.measure.workers.activity import activity, waits_for_a_process
from torchmatrix.measure.workers.group import Group, is_dead
from torchmatrix.measure.workers.interface import CellEnded, ParentLost
from torchmatrix.measure.workers.listening import Listening
from torchmatrix.measure.workers.staging import worker_command, worker_variables
from torchmatrix.model.columns import Column, Environment
from torchmatrix.portable import progress
from torchmatrix.portable.channel import Channel
from torchmatrix.portable.messages import Failure, Fork, Forked, Reap, Reaped, Request, Started
from torchmatrix.portable.names import STACKS

_IMPORT_LIMIT_S = 600  # a first import over a network file system can take minutes
_REPLY_LIMIT_S = 120  # reaping a child waits for its memory to be freed
_WATCH_S = 0.2  # how often a silent child's log and life are looked at
_GRACE_S = 2
_SILENCE_S = 8  # after so long, and again, a silent child is asked what it is doing
_STACK_S = 0.05


class ParentProcess:
    def __init__(self, column: Column, environment: Environment, of_run: dict[str, str], log: Path, timed: bool):
        self._output, self._kills = logs.Output(log), _memory_kills()
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        self._channel.send({"timed": timed})
        try:
            with theirs:
                self._process = subprocess.Popen(
                    worker_command(environment, theirs.fileno()),
                    env=worker_variables(column, environment, of_run),
                    stdin=subprocess.DEVNULL,
                    stdout=self._output.descriptor,
                    stderr=self._output.descriptor,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C reaches the controller alone, which ends workers in order
                )
        except OSError as error:
            ours.close()
            self._output.close()
            raise ParentLost(f"cannot start {environment.python}: {error.strerror}") from None
        self._identity = signals.identify(self._process.pid)
        self._ready = False

    def wait_until_ready(self) -> float:
        reply: Started = self._receive(_IMPORT_LIMIT_S)
        if reply["error"]:
            logs.note(self._output.log, reply["error"])
            raise ParentLost(f"`import torch` failed: {reply['error'].strip().splitlines()[-1]}")
        self._ready = True
        return float(reply["import_s"])

    def begin_preloading(self) -> None:
        with contextlib.suppress(OSError):  # waiting tells how it ended
            self._channel.send({"do": "preload"})

    def fork(self, log: Path, fresh: bool, timeout_s: float, budget: Budget) -> "ChildProcess":
        ours, theirs = socket.socketpair()
        output = logs.Output(log)
        try:
            with theirs:
                reply: Forked = self._ask({"do": "fork", "fresh": fresh}, theirs.fileno(), output.descriptor)
        except BaseException:
            ours.close()
            output.close()
            raise
        return ChildProcess(
            self,
            signals.Process(*reply["process"]),
            Channel(ours),
            Path(reply["scratch"]),
            output,
            timeout_s,
            budget,
        )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def reap(self, child: signals.Process) -> Reaped:
        try:
            reply: Reaped = self._ask({"do": "reap", "pid": child.pid})
            return reply
        except ParentLost:
            signals.kill_tree(child)
            return {"status": -signal.SIGKILL, "refused": []}

    def close(self) -> None:
        """Close the connection, which tells the parent to end its children and itself."""
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_S if self._ready else 0)
        if self._process.poll() is None:
            signals.kill_tree(self._identity)
            self._process.wait()
        self._output.close()

    def _ask(self, message: Fork | Reap, *descriptors: int) -> Any:
        try:
            self._channel.send(message, *descriptors)
        except OSError:
            raise ParentLost("its worker ended unexpectedly") from None
        return self._receive(_REPLY_LIMIT_S)

    def _receive(self, limit_s: float) -> Any:
        self._channel.connection.settimeout(limit_s)
        try:
            reply = self._channel.receive()
        except TimeoutError:
            raise ParentLost(f"its worker did not answer within {limit_s:g} s") from None
        except EOFError:
            how = _how_it_ended(self._process.wait(), self._kills)
            self._output.copy()
            raise ParentLost(f"its worker {how}: {logs.tail(self._output.log, 1)}") from None
        except BaseException:
            self._channel.close()  # interrupted: the reply that is still to come would answer the next question
            raise
        self._output.copy(only_lines=True)
        return reply


class ChildProcess:
    def __init__(
        self,
        parent: ParentProcess,
        process: signals.Process,
        channel: Channel,
        scratch: Path,
        output: logs.Output,
        timeout_s: float,
        budget: Budget,
    ):
        self._parent, self._process, self._channel, self._output = parent, process, channel, output
        self._timeout_s, self._budget, self._kills = timeout_s, budget, _memory_kills()
        self._reaped: Reaped | None = None
        self._scratch, self._stacks = scratch, scratch / STACKS
        self._on_silence: Callable[[str], None] = print
        self._on_first_pass: Callable[[], None] | None = None
        self._group: Group | None = None  # of a program's processes
        self._listening: Listening | None = None  # for a program in its first run, without a load
        self.busy_s = self._began = self._asked = 0.0
        channel.connection.settimeout(_WATCH_S)

    def take_on(self, log: Path, on_silence: Callable[[str], None]) -> None:
        self._on_silence = on_silence
        self._output.copy()
        self._output.log, self.busy_s = log, 0.0

    def on_first_pass(self, tell: Callable[[], None]) -> None:
        self._on_first_pass = tell

    def send(self, message: Request) -> None:
        self._began = time.monotonic()
        if self._listening or "surveys" in message:
            self._listening = Listening(self._process, self._stack)
        if message.get("do") == "script":
            self._group = Group(self._process, self._channel, str(self._scratch), bool(message.get("surveys")))
        with contextlib.suppress(ConnectionError):  # waiting for the reply tells how it ended
            if self._group:
                self._group.send(message)
            else:
                self._signal(signal.SIGCONT)
                self._channel.send(message)

    def reply(self) -> Any:
        try:
            reply = self._wait()
        except EOFError:
            reached = self._reached()
            raise self._ended("failed", f"the process {_how_it_ended(self._reap(), self._kills)}", reached) from None
        finally:
            self.busy_s += time.monotonic() - self._began
        # Stopped, it cannot slow another column with spinning OpenMP threads, nor get ahead with a loader.
        self._signal(signal.SIGSTOP)
        self._output.copy(only_lines=True)
        if not self._parent.is_alive():
            raise self._ended("failed", "its worker's parent process died while it ran")
        if "skip" in reply:
            raise CellEnded("skipped", reply["skip"])
        if "error" in reply:
            raise CellEnded("failed", reply["error"], reply)
        return reply

    def kill(self) -> None:
        if self._reaped is None:
            self._signal(signal.SIGKILL)

    def close(self) -> None:
        self._reap()
        if self._group:
            self._group.close()
            self._group = None
        self._channel.close()
        self._output.close()

    def _signal(self, number: int) -> None:
        (self._group.signal if self._group else self._process.send_to_group)(number)

    def _wait(self) -> Any:
        self._asked = self._began
        self._check_limits()
        while not self._group:
            try:
                return self._channel.receive()
            except TimeoutError:
                self._on_no_reply()
        return self._group.receive(self._on_no_reply)

    def _on_no_reply(self) -> None:
        self._output.copy_if_cheap()
        if (tell := self._on_first_pass) and progress.read(str(self._scratch))[0]:
            self._on_first_pass = None
            tell()
        # Something that it forked may still hold the connection open.
        if is_dead(self._process) and not self._channel.has_data():
            raise EOFError
        self._check_limits()

    def _check_limits(self) -> None:
        self._budget.check()
        if self._listening and self._listening.is_server():
            raise self._ended("failed", self._listening.advice(), self._reached())
        if self.busy_s + time.monotonic() - self._began > self._timeout_s:
            stack, reached = self._working_stack(), self._reached()
            self._reap()
            logs.note(self._output.log, stack)
            doing, where = activity(stack)
            message = f"it took over {self._timeout_s:g} s in one round, and was {doing}{where}; see --timeout"
            ended = self._ended("timeout", message, reached)
            ended.doing = doing
            raise ended
        if time.monotonic() - self._asked > _SILENCE_S:
            self._output.copy(only_lines=True)
            self._on_silence("".join(activity(self._working_stack())))
            self._asked = time.monotonic()

    def _working_stack(self) -> str:
        """Return where the child is, or else a process for which it only waits."""
        stack = self._stack()
        return self._stack(self._group.newest()) if self._group and waits_for_a_process(stack) else stack

    def _stack(self, process: signals.Process | None = None) -> str:
        """Have the child write where it is, and return that."""
        with contextlib.suppress(OSError):
            self._stacks.write_bytes(b"")
            (process or self._process).send(signal.SIGURG)
            time.sleep(_STACK_S)
            return os.fsdecode(self._stacks.read_bytes())
        return ""

    def _reached(self) -> Failure:
        """Return how far a child has come that will not reply. Reaping it removes that."""
        passes, steps = progress.read(str(self._scratch))
        return {"is_lost": True, "passes": passes, "steps_done": steps} if passes else {"steps_done": steps}

    def _reap(self) -> int:
        if self._reaped is None:
            if self._group:
                self._group.end_others()
            self._reaped = self._parent.reap(self._process)
            self._output.copy()
        return self._reaped["status"]

    def _ended(self, status: Literal["failed", "timeout"], message: str, reached: Failure | None = None) -> CellEnded:
        refused = self._reaped["refused"] if self._reaped else []
        reply: Failure = {"traceback": logs.tail(self._output.log), "refused": refused}
        logs.note(self._output.log, message)
        return CellEnded(status, message, reply | (reached or {}))


def _memory_kills() -> int:
    """Return how many processes the kernel has killed for lack of memory. Outside Linux, none are known."""
    with contextlib.suppress(OSError), open("/proc/vmstat") as counters:
        return sum(int(line.split()[1]) for line in counters if line.startswith("oom_kill "))
    return 0


def _how_it_ended(status: int, earlier_kills: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name if -status in signal.Signals.__members__.values() else f"signal {-status}"
    for_memory = name == "SIGKILL" and _memory_kills() > earlier_kills
    return f"was killed by {name}" + (" when the machine ran out of memory" if for_memory else "")

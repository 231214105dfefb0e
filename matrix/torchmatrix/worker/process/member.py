"""Keeps one of a program's processes within the controller's reach, also while it is blocked or idle."""

from __future__ import annotations

import _thread
import contextlib
import os
import queue
import time
import warnings
from typing import Any, Callable, Mapping

from torchmatrix.portable import mailbox
from torchmatrix.portable.names import SCRATCH

_LEAVING_S, _NAP_S = 10, 0.005
_MEANWHILE_S = 0.03  # twice that is less than the idle time which ends a turn
_sleep = time.sleep


class Member:
    """The channel of a process that the program has started. Its thread also takes requests for the first process."""

    def __init__(self, requests: Mapping[str, Callable[[], None]], meanwhile: Callable[[], None] | None) -> None:
        self._requests, self._meanwhile, self._scratch = requests, meanwhile, os.environ[SCRATCH]
        self._mailbox: mailbox.Mailbox | None = None
        self._turns: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen(self) -> None:
        """Start a thread that `threading` does not list, since the program would count it as its own."""
        if self._mailbox is None:
            self._mailbox = mailbox.Mailbox(self._scratch, os.getpid())
            warnings.filterwarnings("ignore", "This process .* is multi-threaded, use of fork")
            _thread.start_new_thread(self._serve, (self._mailbox,))
            if self._meanwhile:
                _thread.start_new_thread(_repeat, (self._meanwhile,))

    def forked(self) -> None:
        self._mailbox, self._turns = None, queue.SimpleQueue()

    def send(self, message: Any) -> None:
        mailbox.post(self._scratch, mailbox.CONTROLLER, {**message, "pid": os.getpid()})

    def receive(self) -> Any:
        return self._turns.get()

    def close(self) -> None:
        if self._mailbox:
            self._mailbox.remove()

    def ask_to_leave(self, pid: int) -> None:
        """Have another process give its last reply, and wait for that."""
        if pid != os.getpid() and mailbox.post(self._scratch, pid, {"request": "leave"}):
            for _ in range(round(_LEAVING_S / _NAP_S)):
                if not mailbox.has_mailbox(self._scratch, pid):
                    return
                _sleep(_NAP_S)

    def _serve(self, own: mailbox.Mailbox) -> None:
        with contextlib.suppress(OSError):  # the program has closed all its descriptors
            while True:
                if "request" in (message := own.take()):
                    _thread.start_new_thread(self._requests[message["request"]], ())
                else:
                    self._turns.put(message)


def _repeat(function: Callable[[], None]) -> None:
    while True:
        _sleep(_MEANWHILE_S)
        function()

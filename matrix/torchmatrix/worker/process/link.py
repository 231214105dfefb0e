"""A child's end of its connection to the controller."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from os import _exit  # the program gets another
from typing import Any, Callable, NoReturn

from torchmatrix.portable.messages import Reply
from torchmatrix.worker import patches
from torchmatrix.worker.process import commit, placement


class Link:
    def __init__(self, channel: Any, core: int | None, conclude: Callable[[Reply], Reply]) -> None:
        self._channel, self._core = channel, core
        self._conclude: Callable[[Reply], Reply] = lambda reply: conclude(commit.concluded(reply))
        self._lock = threading.Lock()
        self.on_failure: Callable[[], Any] = dict  # gives what was seen up to a failure
        self.afterwards: Callable[[Any], Any] | None = None  # gets the last reply, takes more turns, and gives another
        self._pid, self._ending, self._has_left = os.getpid(), threading.RLock(), False
        self.is_first, self.may_end = True, True

    @property
    def is_followed(self) -> bool:
        """Whether the controller takes replies from this process."""
        return self._pid == os.getpid() and self.may_end and not self._has_left

    def reroute(self, channel: Any) -> None:
        """Go on as the link of a process that the program has started. It takes part once it `may_end`."""
        self._channel, self._core, self._pid, self.afterwards = channel, None, os.getpid(), None
        self._lock, self._ending = threading.Lock(), threading.RLock()
        self.is_first = self.may_end = self._has_left = False

    def claim_end(self) -> None:
        """Let only this thread give the last reply. Any other waits here until the process is ended."""
        if self.is_followed:
            self._ending.acquire()

    def leave(self, reply: Callable[[], Reply]) -> None:
        """Give the last reply of a process that goes on to its own end. After a failure, wait to be let go on."""
        if self.is_first or not self.is_followed:
            return
        with self._ending:
            if self.is_followed:
                self._has_left = True
                self._channel.send(last := self.last(reply()))
                if "error" in last:
                    self._channel.receive()
                self._channel.close()

    def hand_over(self, reply: Reply) -> Any:
        """End this turn with a reply, and return the message that begins the next."""
        with self._lock, placement.waiting_on(self._core):
            self._channel.send(reply)
            return self._channel.receive()

    def last(self, reply: Reply) -> Reply:
        """Return a task's last reply as it is to be sent, with the `gaps` of this process."""
        self.claim_end()
        flush_output()
        seen = self.on_failure() if "error" in reply else {}
        whole: Any = {**seen, "gaps": patches.gaps(), **reply}
        whole, afterwards, self.afterwards = self._conclude(whole), self.afterwards, None
        return afterwards(whole) if afterwards and os.getpid() == self._pid else whole  # type: ignore[no-any-return]

    def end_with(self, reply: Reply) -> NoReturn:
        """Give the last reply from the middle of the user's code, which never goes on. The parent ends the rest."""
        with contextlib.suppress(EOFError, ConnectionError):
            self.hand_over(self.last(reply))
        _exit(0)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()

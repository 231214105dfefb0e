"""Runs the user's load, and holds it still between turns."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time

from torchmatrix import signals
from torchmatrix.portable.family import Family
from torchmatrix.portable.names import SCRATCH
from torchmatrix.portable.served import LoadOrder
from torchmatrix.worker.serving import protection

_HALTING_S = 1
_TAIL_BYTES, _LONGEST_ERROR = 4000, 200


class Load:
    """What it prints is dropped, since that is most often the responses."""

    def __init__(self, order: LoadOrder) -> None:
        variables = protection.passed_on(order["variables"])
        # Last, so that a tool which only --with has installed is found too.
        variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        self._errors = tempfile.TemporaryFile(dir=os.environ[SCRATCH])  # noqa: SIM115
        nothing = subprocess.DEVNULL
        self._shell = subprocess.Popen(
            order["command"],
            shell=True,
            env=variables,
            stdin=nothing,
            stdout=nothing,
            stderr=self._errors,
            start_new_session=True,
        )
        self._process = signals.identify(self._shell.pid)
        self._halted: list[signals.Process] = []

    @property
    def status(self) -> int | None:
        return self._shell.poll()

    def halt(self) -> None:
        """Stop all its processes, and wait until none can open another connection."""
        deadline = time.monotonic() + _HALTING_S
        self._process.send_to_group(signal.SIGSTOP)
        while True:
            self._halted = [self._process, *signals.descendants(self._process)]
            for each in self._halted:
                each.send(signal.SIGSTOP)
            if not Family([each.pid for each in self._halted]).states() & {"R", "S"} or time.monotonic() > deadline:
                return

    def go_on(self) -> None:
        self._process.send_to_group(signal.SIGCONT)
        while self._halted:
            self._halted.pop().send(signal.SIGCONT)

    def kill(self) -> None:
        signals.kill_tree(self._process)

    def failure(self) -> str:
        """Say how it ended, with the last line of its errors."""
        status = self.status or 0
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
        last = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        how = f"exited with status {status}" if status >= 0 else f"was killed by {signal.Signals(-status).name}"
        return ": ".join([f"the load {how}", *(line[:_LONGEST_ERROR] for line in last)])

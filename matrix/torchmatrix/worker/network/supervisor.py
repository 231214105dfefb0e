"""Answers, in a parent, the calls that the kernel holds for a child and for all that the child starts.

It must be an ancestor of theirs, or Yama would not let it read the address in their memory.
"""

from __future__ import annotations

import array
import contextlib
import errno
import fcntl
import json
import os
import socket
import struct
import sys
from typing import Iterator, Sequence

from torchmatrix import signals
from torchmatrix.portable.addresses import standard_host
from torchmatrix.worker.network import calls
from torchmatrix.worker.network.listeners import TCP, UDP, UNIX, Destination, Owner
from torchmatrix.worker.network.policy import Policy
from torchmatrix.worker.network.record import WHERE_ARE_YOU, Record

_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_HELD = struct.Struct("QIIiIQ6Q")  # its id, the thread, flags, the call, its architecture and place, and six arguments
_GO_ON = 1
_NETLINK = 16  # talks to the kernel
_MESSAGE_BYTES, _LONGEST_ADDRESS = 64, 128
_READY = b"ready"


def ask_for_supervision(parent: socket.socket, allowed: Sequence[str]) -> None:
    """In a child: have the parent judge its connections from now on. Raises OSError where that cannot be done."""
    parent.sendall(json.dumps(allowed).encode() + b"\n")
    if parent.recv(len(_READY)) != _READY:
        raise OSError("a process may not read its child's memory")
    held = calls.hold()
    parent.sendmsg([b"\n"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [held]))], calls.PASSES)
    os.close(held)


class Supervisor:
    """Its caller polls `descriptor`, and calls `serve` when that is readable."""

    def __init__(self, child: socket.socket, pid: int, scratch: str) -> None:
        self._child, self._pid, self.record = child, pid, Record(scratch)
        self._policy: Policy | None = None
        self._held: int | None = None

    @property
    def descriptor(self) -> int:
        """Negative once there is nothing left to answer."""
        return self._child.fileno() if self._held is None else self._held

    def serve(self) -> None:
        if self._held is not None:
            with contextlib.suppress(FileNotFoundError):  # the caller was interrupted, or has ended
                self._answer(self._held)
            return
        try:
            self._get_ready()
        except (OSError, ValueError):
            self.close()

    def close(self) -> None:
        self._child.close()
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def _get_ready(self) -> None:
        if self._policy is None:
            with self._child.makefile("rb") as lines:
                self._policy = Policy(json.loads(lines.readline()), signals.identify(os.getpid()))
            _read(self._pid, 0, 0)
            self._child.sendall(_READY)
            return
        attached = self._child.recvmsg(1, socket.CMSG_SPACE(4))[1]
        self._child.close()
        self._held = array.array("i", attached[0][2])[0] if attached else None

    def _answer(self, held: int) -> None:
        identity, thread, _, call, _, _, *arguments = _HELD.unpack(fcntl.ioctl(held, _RECEIVE, bytes(_HELD.size)))
        try:
            goes_on = all(self._permits(thread, arguments[0], each) for each in _addresses(thread, call, arguments))
        except (OSError, ValueError, OverflowError, struct.error):  # what cannot be read is not sent
            goes_on = False
        answer = (0, _GO_ON) if goes_on else (-errno.ECONNREFUSED, 0)
        fcntl.ioctl(held, _ANSWER, struct.pack("QqiI", identity, 0, *answer))

    def _permits(self, thread: int, descriptor: int, packed: bytes) -> bool:
        family, host, port = calls.unpack(packed)
        if family in (socket.AF_UNSPEC, _NETLINK):
            return True
        if family == socket.AF_UNIX:
            is_relative = not host.startswith(("@", os.sep))
            destination = Destination(UNIX, _folder_of(thread, host) if is_relative else host)
        elif host:
            protocol = os.getxattr(f"/proc/{thread}/fd/{descriptor & 0xFFFFFFFF}", "system.sockprotoname")
            destination = Destination(TCP if b"TCP" in protocol else UDP, standard_host(host), port)
        else:
            return False
        assert self._policy
        owner = self._policy.owner(destination)
        if owner is Owner.OTHER:
            self._note(thread, destination)
        # A rank tries its store before that listens. A refusal is then what it would get anyway.
        return owner is Owner.PROGRAM or (owner is Owner.NOBODY and destination.kind != TCP)

    def _note(self, thread: int, destination: Destination) -> None:
        program = os.readlink(f"/proc/{thread}/exe")
        is_python = program == os.path.realpath(sys.executable)
        what = f"a connection by {'compiled code' if is_python else os.path.basename(program)}"
        caller = signals.identify(thread)  # it cannot end while its call is held, unless it is killed
        if self.record.refuse_other(destination, what, list(_lineage(thread))) and is_python:
            caller.send(WHERE_ARE_YOU)  # it writes its stack, and makes the call again


def _addresses(thread: int, call: int, arguments: list[int]) -> Iterator[bytes]:
    if call in (calls.NUMBERS.connect, calls.NUMBERS.sendto):
        at = 1 if call == calls.NUMBERS.connect else 4
        places = [(arguments[at], arguments[at + 1] & 0xFFFFFFFF)]
    else:
        count = arguments[2] & 0xFFFFFFFF if call == calls.NUMBERS.sendmmsg else 1
        heads = (_read(thread, arguments[1] + _MESSAGE_BYTES * each, 12) for each in range(count))
        places = [struct.unpack("QI", each) for each in heads]
    return (_read(thread, start, min(size, _LONGEST_ADDRESS)) for start, size in places if start and size)


def _read(thread: int, start: int, size: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, start)
    finally:
        os.close(memory)


def _folder_of(thread: int, relative: str) -> str:
    return os.path.normpath(os.path.join(os.readlink(f"/proc/{thread}/cwd"), relative))


def _lineage(pid: int) -> Iterator[int]:
    """Yield a thread's process, and that one's ancestors below this process."""
    while pid not in (0, os.getpid()):
        with open(f"/proc/{pid}/status", errors="replace") as lines:
            status = dict(line.split(":", 1) for line in lines)
        yield int(status["Tgid"])
        pid = int(status["PPid"])

"""The system calls that name a destination: a filter that holds them for the supervisor, and ways past it.

The filter needs no rights, and Docker's default profile allows it. It holds no call that reads or writes a connection.
"""

from __future__ import annotations

import ctypes
import os
import platform
import re
import socket
import struct
import sys
from typing import Any, NamedTuple

from torchmatrix.worker.files import seccomp
from torchmatrix.worker.files.seccomp import ALLOW, AND, IF_EQUAL, NOTIFY, argument, end, for_call


class Numbers(NamedTuple):
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int


NUMBERS = {"x86_64": Numbers(42, 44, 46, 307), "aarch64": Numbers(203, 206, 211, 269)}.get(
    platform.machine(), Numbers(0, 0, 0, 0)
)
# A filter cannot see whether a message has an address. MSG_NOSIGNAL matters only on a connection, where gloo and
# gRPC give it with every message, so such messages pass.
PASSES = 0x4000
_MARK = 0x746D6178  # in the three arguments that `connect` does not use
_FIRST_LINUX = (5, 5)  # that lets a held call go on
_LIBC = ctypes.CDLL(None, use_errno=True)


def hold() -> int:
    """Have the kernel hold these calls from now on, and return the descriptor that tells of them. Raises OSError."""
    if sys.platform != "linux" or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _FIRST_LINUX:
        raise OSError("that needs Linux 5.5 or newer")
    is_marked = [step for at in (3, 4, 5) for step in (argument(at), (IF_EQUAL, 1, 0, _MARK), end(NOTIFY))]
    has_address = [argument(5), (IF_EQUAL, 1, 0, 0), end(NOTIFY), end(ALLOW)]
    steps = [*for_call(NUMBERS.connect, [*is_marked, end(ALLOW)]), *for_call(NUMBERS.sendto, has_address)]
    for number, flags in ((NUMBERS.sendmsg, 2), (NUMBERS.sendmmsg, 3)):
        steps += for_call(number, [argument(flags), (AND, 0, 0, PASSES), (IF_EQUAL, 0, 1, 0), end(NOTIFY), end(ALLOW)])
    return seccomp.add_filter(steps, notifies=True)


def connect_unheld(descriptor: int, packed: bytes) -> int:
    """Connect without asking the supervisor, and return the number of the error, or 0."""
    mark = ctypes.c_long(_MARK)
    failed = _LIBC.syscall(NUMBERS.connect, descriptor, packed, len(packed), mark, mark, mark)
    return ctypes.get_errno() if failed else 0


def pack(family: int, address: Any) -> bytes:
    """Return an address of Python's, with a number for its host, as Linux takes it."""
    head = struct.pack("H", family)
    if family == socket.AF_UNIX:
        return head + os.fsencode(address)
    number = socket.inet_pton(family, address[0].partition("%")[0])
    if family == socket.AF_INET:
        return head + struct.pack("!H4s8x", address[1], number)
    return head + struct.pack("!HI16s", address[1], address[2], number) + struct.pack("I", address[3])


def unpack(packed: bytes) -> tuple[int, str, int]:
    """Return the family, host and port in an address of Linux's."""
    family, port = int.from_bytes(packed[:2], sys.byteorder), int.from_bytes(packed[2:4], "big")
    if family == socket.AF_UNIX:
        return family, socket_name(packed[2:]), 0
    if family in (socket.AF_INET, socket.AF_INET6):
        return family, socket.inet_ntop(family, packed[4:8] if family == socket.AF_INET else packed[8:24]), port
    return family, "", 0


def socket_name(path: bytes) -> str:
    """Return a Unix socket's name as /proc has it, without padding."""
    is_abstract = path.startswith(b"\0")
    return os.fsdecode(path.rstrip(b"\0").replace(b"\0", b"@") if is_abstract else path.partition(b"\0")[0])

"""Adds filters of system calls, and has the one for what Landlock lets change: a file's attributes and its length.

A filter cannot see a path, so it applies to all. Python's own functions go through a descriptor instead, and so
still work on private files.
"""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
from typing import NamedTuple, Tuple


class _Calls(NamedTuple):
    architecture: int
    seccomp: int
    attributes: tuple[int, ...]  # chmod, chown, utime, setxattr and removexattr, in all forms that take a path
    utimensat: int  # takes a path or none
    truncate: int
    opens: tuple[tuple[int, int], ...]  # each with the place of its flags


_NEWER_ATTRIBUTES = (452, 463, 466)  # numbered alike on every architecture
_CALLS = {
    "x86_64": _Calls(
        0xC000003E, 317, (90, 268, 92, 94, 260, 132, 235, 261, 188, 189, 197, 198), 280, 76, ((2, 1), (257, 2))
    ),
    "aarch64": _Calls(0xC00000B7, 277, (53, 54, 5, 6, 14, 15), 88, 45, ((56, 2),)),
}
_LOAD, AND, IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # places in what the filter is shown
ALLOW, NOTIFY, _DO_NOTHING = 0x7FFF0000, 0x7FC00000, 0x50000
_REFUSE = _DO_NOTHING | errno.EACCES
_SET_FILTER, _NO_NEW_PRIVILEGES, _NEW_LISTENER = 1, 38, 8
_KEEPS_SPEED = 4  # without this flag, kernels before 5.16 turn on a costly defence against speculation

Instruction = Tuple[int, int, int, int]  # code, steps to skip if true and if false, and a value


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def close_gaps(refuse_truncating: bool) -> None:
    """Make changes of attributes do nothing, since refusing them would stop linkers and git. Raises OSError."""
    calls = _calls()
    steps: list[Instruction] = []
    for number in (*calls.attributes, *_NEWER_ATTRIBUTES):
        steps += for_call(number, [end(_DO_NOTHING)])
    has_no_path = [argument(1), (IF_EQUAL, 0, 3, 0), argument(1, high=True), (IF_EQUAL, 0, 1, 0), end(ALLOW)]
    steps += for_call(calls.utimensat, [*has_no_path, end(_DO_NOTHING)])
    if refuse_truncating:
        steps += for_call(calls.truncate, [end(_REFUSE)])
        for number, place in calls.opens:  # Landlock sees no write in a file that is opened to read and emptied
            flags = [argument(place), (AND, 0, 0, os.O_ACCMODE | os.O_TRUNC), (IF_EQUAL, 0, 1, os.O_TRUNC)]
            steps += for_call(number, [*flags, end(_REFUSE), end(ALLOW)])
    add_filter(steps)


def add_filter(steps: list[Instruction], notifies: bool = False) -> int:
    """Filter all later calls by steps that begin with the call's number. Raises OSError.

    With `notifies`, return the descriptor that tells of the calls which end in NOTIFY.
    """
    calls, libc = _calls(), ctypes.CDLL(None, use_errno=True)
    head = [(_LOAD, 0, 0, _ARCHITECTURE), (IF_EQUAL, 1, 0, calls.architecture), end(ALLOW), (_LOAD, 0, 0, _NUMBER)]
    steps = [*head, *steps, end(ALLOW)]
    program = _Program(len(steps), b"".join(struct.pack("HBBI", *each) for each in steps))
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    result = int(
        libc.syscall(calls.seccomp, _SET_FILTER, _KEEPS_SPEED | notifies * _NEW_LISTENER, ctypes.byref(program))
    )
    if result < 0:
        raise OSError(f"a filter of system calls was refused: {os.strerror(ctypes.get_errno())}")
    return result


def _calls() -> _Calls:
    if platform.machine() not in _CALLS:
        raise OSError(f"the system calls of {platform.machine()} are not known")
    return _CALLS[platform.machine()]


def for_call(number: int, steps: list[Instruction]) -> list[Instruction]:
    return [(IF_EQUAL, 0, len(steps), number), *steps]


def argument(place: int, high: bool = False) -> Instruction:
    return _LOAD, 0, 0, _ARGUMENTS + 8 * place + 4 * high


def end(action: int) -> Instruction:
    return _RETURN, 0, 0, action

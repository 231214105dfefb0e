"""Runs a command as Docker's default profile would: with no rights, and with mounts and namespaces refused."""

import ctypes
import errno
import os
import platform
import struct
import sys

REFUSED = {"x86_64": (272, 165), "aarch64": (97, 40)}  # unshare, mount
LACKING = {"--without-landlock": (444,), "--without-seccomp": (317 if platform.machine() == "x86_64" else 277,)}
LAUNCHER = [sys.executable, __file__]


def refuse(calls):
    steps = [(0x20, 0, 0, 0)]
    for number in calls:
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    libc = ctypes.CDLL(None)
    for capability in range(64):
        libc.prctl(24, capability, 0, 0, 0)  # root then has none after it starts the command
    assert not libc.prctl(38, 1, 0, 0, 0)
    assert not libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


if __name__ == "__main__":
    lacking = LACKING.get(sys.argv[1], ())
    refuse(REFUSED[platform.machine()] + lacking)
    command = sys.argv[1 + bool(lacking) :]
    os.execvp(command[0], command)

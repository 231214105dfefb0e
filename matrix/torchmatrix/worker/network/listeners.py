"""Finds out from /proc whether a server on this machine is one of the program's own processes."""

from __future__ import annotations

import contextlib
import enum
import ipaddress
import os
import posix  # its functions are not redirected, and so are quick
import socket
import struct
from typing import Iterator, NamedTuple

from torchmatrix import signals
from torchmatrix.portable.addresses import standard_host

TCP, UDP, UNIX = "tcp", "udp", "unix"
_WAITING = {TCP: "0A", UDP: "07"}  # the state of a socket that takes new peers
_ANY_4, _ANY_6 = "0.0.0.0", "::"
_MOST_SEARCHES = 5


class Destination(NamedTuple):
    kind: str
    host: str  # as in an Address, but a name only where a proxy is to look it up
    port: int = 0
    name: str = ""  # under which the host was looked up


class Owner(enum.Enum):
    PROGRAM = enum.auto()
    OTHER = enum.auto()
    NOBODY = enum.auto()  # it is on this machine, and nothing listens there


class Listeners:
    def __init__(self, ancestor: signals.Process) -> None:
        self._ancestor = ancestor  # of all the program's processes
        self._known: dict[Destination, tuple[str, str]] = {}  # a descriptor's path, and what it led to

    def owner(self, destination: Destination) -> Owner:
        # A loader connects to its workers once for each tensor, so the usual answer takes one system call.
        if (known := self._known.get(destination)) and _link(known[0]) == known[1]:
            return Owner.PROGRAM
        if destination.kind != UNIX and not _is_local(destination.host):
            return Owner.OTHER
        if not os.path.exists("/proc/net/tcp"):
            return Owner.PROGRAM  # which cannot be told here, and the run says so
        links = None
        # The server may accept, close or fork during a search, so a miss counts only when it repeats.
        for _ in range(_MOST_SEARCHES):
            inodes = _unix_sockets(destination.host) if destination.kind == UNIX else _sockets(destination)
            earlier, links = links, {f"socket:[{inode}]" for inode in inodes}
            for descriptor in self._descriptors() if links else ():
                if (link := _link(descriptor)) in links:
                    self._known[destination] = (descriptor, link)
                    return Owner.PROGRAM
            if links == earlier:
                break
        # A socket that is mounted into a container is in no table of the container's. One that was the program's is
        # a file that a killed process has left.
        is_mounted = not known and destination.host.startswith(os.sep) and os.path.exists(destination.host)
        return Owner.OTHER if links or is_mounted else Owner.NOBODY

    def _descriptors(self) -> Iterator[str]:
        for pid in _family(self._ancestor):
            with contextlib.suppress(OSError):
                yield from (f"/proc/{pid}/fd/{name}" for name in posix.listdir(f"/proc/{pid}/fd"))


def _family(ancestor: signals.Process) -> Iterator[int]:
    yield os.getpid()  # the usual owner, which spares reading all of /proc
    yield from (each.pid for each in signals.descendants(ancestor))


def _is_local(host: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        number = ipaddress.ip_address(host)
        if number.is_loopback or (number.version == 6 and _is_of_an_interface(number.packed)):
            return True
        with socket.socket(socket.AF_INET6 if number.version == 6 else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))
        return not number.is_multicast and host != "255.255.255.255"
    return False


def _is_of_an_interface(packed: bytes) -> bool:
    """Look an IPv6 address up, since a link-local one cannot be bound without naming its interface."""
    return any(line.startswith(packed.hex()) for line in _lines("if_inet6"))


def _sockets(destination: Destination) -> list[str]:
    """Return the inodes of the sockets that get what is sent there, chosen as the kernel does."""
    host = {_ANY_4: "127.0.0.1", _ANY_6: "::1"}.get(destination.host, destination.host)
    port = f":{destination.port:04X}"
    lines = (line for table in (destination.kind, f"{destination.kind}6") for line in _lines(table) if port in line)
    rows = [row for row in map(str.split, lines) if row[1].endswith(port) and row[9] != "0"]
    # The last is for a server that stopped listening once it had accepted.
    choices = [(host, True), (_ANY_6 if ":" in host else _ANY_4, True), (_ANY_6, True), (host, False)]
    found = [((_host_of(row[1]), row[3] == _WAITING[destination.kind]), row[9]) for row in rows]
    return next(filter(None, ([inode for how, inode in found if how == choice] for choice in choices)), [])


def _host_of(field: str) -> str:
    words = bytes.fromhex(field.partition(":")[0])
    packed = struct.pack(f"={len(words) // 4}I", *struct.unpack(f">{len(words) // 4}I", words))
    return standard_host(str(ipaddress.ip_address(packed)))


def _unix_sockets(path: str) -> list[str]:
    name = os.path.basename(path)
    rows = (line.rstrip("@\n").split(None, 7) for line in _lines("unix") if name in line)
    return [row[6] for row in rows if len(row) == 8 and _is_same(row[7], path)]


def _is_same(bound: str, path: str) -> bool:
    if bound == path or "@" in (bound[0], path[0]):
        return bound == path
    if not os.path.isabs(bound):  # from a folder that the table does not give
        return path.endswith(os.sep + os.path.normpath(bound))
    return os.path.realpath(bound) == os.path.realpath(path)


def _lines(table: str) -> list[str]:
    with contextlib.suppress(OSError), open(f"/proc/net/{table}", errors="surrogateescape") as file:
        return file.readlines()
    return []


def _link(path: str) -> str:
    try:
        return posix.readlink(path)
    except OSError:
        return ""

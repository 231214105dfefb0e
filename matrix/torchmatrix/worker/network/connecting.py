"""Looks names up and connects as Python does, in ways that the kernel does not hold for the supervisor."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
from typing import Any

from torchmatrix.portable.addresses import standard_host
from torchmatrix.worker.network import calls
from torchmatrix.worker.network.listeners import TCP, UDP, UNIX, Destination

_LONGEST_PATH = 107
_LONGEST_POLL_MS = 2**31 - 1
_SPECIAL_HOSTS = {"<broadcast>": "255.255.255.255"}


class Names:
    """Knows under which name each number was last looked up."""

    def __init__(self, is_supervised: bool) -> None:
        self._is_supervised = is_supervised
        self._names: dict[str, str] = {}

    def look_up(self, real: Any, host: Any, port: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_supervised and host and port:
            # libc sorts the answers by connecting to each over UDP. To port 0, that is not taken for sending.
            number = real(None, port, *arguments[:3], **{n: v for n, v in options.items() if n != "flags"})[0][4][1]
            found = [(*each[:4], (each[4][0], number, *each[4][2:])) for each in real(host, 0, *arguments, **options)]
        else:
            found = real(host, port, *arguments, **options)
        name = standard_host(host.encode("idna").decode() if isinstance(host, str) else os.fsdecode(host or ""))
        numbers = {standard_host(each[4][0]) for each in found}
        self._names.update(dict.fromkeys(numbers - {name}, name))
        return found

    def resolve(self, sock: Any, address: Any) -> tuple[Destination, Any] | None:
        """Return where an address leads, and the address with a number for its host. None if it is not understood."""
        if sock.family == socket.AF_UNIX and isinstance(address, (str, bytes)):
            if not 0 < len(path := os.fsencode(address)) <= _LONGEST_PATH + path.startswith(b"\0"):
                return None
            name = calls.socket_name(path)
            return Destination(UNIX, name if path[0] in b"\0/" else os.path.abspath(name)), address
        if sock.family not in (socket.AF_INET, socket.AF_INET6) or not _is_host_and_port(address):
            return None
        host = _SPECIAL_HOSTS.get(address[0], address[0]) or ("::" if sock.family == socket.AF_INET6 else "0.0.0.0")
        found = (host, 0, 0, 0) if _is_number(sock.family, host) else socket.getaddrinfo(host, 0, sock.family)[0][4]
        rest = (*address[2:], *found[len(address) :]) if sock.family == socket.AF_INET6 else ()
        number, kind = standard_host(str(found[0])), TCP if sock.type == socket.SOCK_STREAM else UDP
        return Destination(kind, number, address[1], self._names.get(number, "")), (found[0], address[1], *rest)


def connect_unheld(sock: Any, address: Any, raises: bool) -> int | None:
    """Do what `connect` does, or `connect_ex` unless it `raises`."""
    packed, timeout_s = calls.pack(sock.family, address), sock.gettimeout()
    error = calls.connect_unheld(sock.fileno(), packed)
    while error == errno.EINTR:
        error = calls.connect_unheld(sock.fileno(), packed)
        error = 0 if error == errno.EISCONN else error
    if error == errno.EINPROGRESS and timeout_s:
        waiting = select.poll()
        waiting.register(sock, select.POLLOUT)
        if not waiting.poll(min(1000 * timeout_s, _LONGEST_POLL_MS)):
            if raises:
                raise socket.timeout("timed out")
            return errno.EWOULDBLOCK
        error = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if error and raises:
        raise OSError(error, os.strerror(error))
    return None if raises else error


def _is_host_and_port(address: Any) -> bool:
    is_pair = isinstance(address, tuple) and 2 <= len(address) <= 4 and isinstance(address[0], (str, bytes))
    return is_pair and hasattr(address[1], "__index__") and 0 <= address[1] < 1 << 16


def _is_number(family: int, host: Any) -> bool:
    with contextlib.suppress(OSError, TypeError):
        return bool(socket.inet_pton(family, host))
    return False

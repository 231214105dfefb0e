"""Moves the ports that a server's Python binds to spare ones. To the server they keep the numbers that it named."""

from __future__ import annotations

import _socket
import errno
import fcntl
import posix  # its functions are not redirected
import socket
from typing import Any, NamedTuple

from torchmatrix.worker import patches
from torchmatrix.worker.files.journal import Journal

_LOCAL = ("", "0.0.0.0", "::", "localhost", "127.0.0.1", "::1")


class Port(NamedTuple):
    family: int
    host: str
    named: int
    spare: int  # 0 where another program has the named one
    is_only_6: bool

    def listener(self) -> socket.socket:
        """Return a socket that is bound as the server meant to be. Raises OSError."""
        sock = socket.socket(self.family)
        try:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if self.family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, self.is_only_6)
            _socket.socket.bind(sock, (self.host, self.named))  # which is not patched
        except OSError:
            sock.close()
            raise
        return sock

    @property
    def spare_address(self) -> tuple[str, int]:
        is_any = self.host in ("", "0.0.0.0", "::")
        return ("::1" if self.family == socket.AF_INET6 else "127.0.0.1") if is_any else self.host, self.spare


class Ports:
    """All of a server's processes share them, since its workers may each bind the same port."""

    def __init__(self, scratch: str) -> None:
        self._journal = Journal(scratch, "ports")
        self._known = self.all()

    def all(self) -> list[Port]:
        return list(dict.fromkeys(Port(*each) for each in self._journal.entries()))

    def install(self) -> None:
        hooks: dict[str, Any] = {"bind": self._bind, "getsockname": self._name}
        hooks.update(connect=self._connect, connect_ex=self._connect)
        for name, hook in hooks.items():
            patches.replace(f"socket:socket.{name}", patches.around(hook), needed_by=())

    def _bind(self, real: Any, sock: Any, address: Any) -> Any:
        if not _has_port(sock, address):
            return real(sock, address)
        is_only_6 = sock.family == socket.AF_INET6 and sock.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
        port, lock = Port(sock.family, address[0], address[1], 0, bool(is_only_6)), self._journal.open()
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            spare = next((each.spare for each in self.all() if each.named == port.named and each.spare), 0)
            if not spare:
                self._require_free(port)
            real(sock, (port.host, spare, *address[2:]))
            self._journal.add(*port._replace(spare=_socket.socket.getsockname(sock)[1]))
        finally:
            posix.close(lock)
        self._known = self.all()
        return None

    def _require_free(self, port: Port) -> None:
        """Raise what the server would get by itself."""
        try:
            port.listener().close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                self._journal.add(*port)
            raise

    def _name(self, real: Any, sock: Any) -> Any:
        address = real(sock)
        named = (each.named for each in self._known if each.spare == address[1]) if _has_port(sock, address) else ()
        return next(((address[0], each, *address[2:]) for each in named), address)

    def _connect(self, real: Any, sock: Any, address: Any) -> Any:
        """What the server asks of itself goes past the relay, since it is no request of the load's."""
        for port in self.all() if _has_port(sock, address) else ():
            if port.spare and address[1] == port.named and address[0] in (port.host, *_LOCAL):
                return real(sock, (address[0], port.spare, *address[2:]))
        return real(sock, address)


def _has_port(sock: Any, address: Any) -> bool:
    is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
    is_pair = isinstance(address, tuple) and len(address) > 1 and isinstance(address[0], str)
    return is_tcp and is_pair and isinstance(address[1], int) and address[1] != 0

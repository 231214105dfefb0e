"""Lets Python's sockets connect anywhere, and shows all that they send to a `Stream` first, before any encryption.

Every HTTP client that is written in Python sends through these few functions, so none is patched itself.
"""

from __future__ import annotations

import _socket
import contextlib
import errno
import functools
import os
import posix  # its functions are not redirected, and so are quick
import socket
import sys
from typing import Any, Callable, NoReturn

from torchmatrix.portable.addresses import Address
from torchmatrix.worker import patches
from torchmatrix.worker.network import calls, streams
from torchmatrix.worker.network.connecting import Names, connect_unheld
from torchmatrix.worker.network.listeners import TCP, UNIX, Destination, Owner
from torchmatrix.worker.network.policy import Policy
from torchmatrix.worker.network.record import Record
from torchmatrix.worker.network.streams import Stream
from torchmatrix.worker.process import dynamo

_FAMILIES = (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX)
_UNSEEN = "a connection whose requests cannot be seen"
_SWEPT_FROM = 1000  # connections, above which those that are closed are forgotten


class Guard:
    def __init__(self, policy: Policy, record: Record, is_supervised: bool) -> None:
        self._policy, self._record, self._is_supervised = policy, record, is_supervised
        self._names = Names(is_supervised)
        self._streams: dict[Any, Stream] = {}  # by identity, which a copy of a socket and its TLS wrapper share
        self._swept_from = _SWEPT_FROM

    def install(self) -> None:
        hooks: dict[str, Callable[..., Any]] = {
            "socket:getaddrinfo": self._names.look_up,
            "socket:socket.connect": functools.partial(self._connect, True),
            "socket:socket.connect_ex": functools.partial(self._connect, False),
            "socket:socket.send": self._send,
            "socket:socket.sendall": self._send,
            "socket:socket.sendto": self._send_to,
            "socket:socket.sendmsg": self._send_message,
            "socket:socket.sendfile": self._unseen,
            "socket:socket.detach": self._detach,
            "ssl:SSLSocket.send": self._send_encrypted,
            "ssl:SSLSocket.write": self._send_encrypted,
            "ssl:SSLContext.wrap_bio": _wrap_memory,
            "ssl:SSLObject.do_handshake": _shake_hands,
            "ssl:SSLObject.write": _encrypt,
            "OpenSSL.SSL:Connection.__init__": self._wrap_natively,
        }
        for path, hook in hooks.items():
            patches.replace(path, functools.partial(_calling, hook), needed_by=())

    def _connect(self, raises: bool, real: Any, sock: Any, address: Any) -> Any:
        if not (found := self._names.resolve(sock, address)):
            return real(sock, address)  # another family, or a mistake that Python words best
        destination, address = found
        if destination.kind == UNIX and self._policy.owner(destination) is Owner.OTHER:
            self._record.refuse(destination, "a connection")
            return _raise(destination) if raises else errno.ECONNREFUSED
        try:
            return connect_unheld(sock, address, raises) if self._is_supervised else real(sock, address)
        finally:
            if destination.kind != UNIX and sock.fileno() >= 0:
                self._follow(sock, destination)

    def _follow(self, sock: Any, destination: Destination) -> None:
        descriptor, identity = sock.fileno(), _identity(sock)

        def refuse(where: Destination, what: str) -> NoReturn:
            self._record.refuse(where, what)
            # Some clients pass over an error in sending, and would wait for the answer.
            with contextlib.suppress(OSError):
                if posix.fstat(descriptor).st_ino == identity and destination.kind == TCP:
                    with socket.socket(fileno=posix.dup(descriptor)) as copy:
                        copy.shutdown(socket.SHUT_RDWR)
            _raise(where)

        if len(self._streams) > self._swept_from and sys.platform == "linux":
            self._sweep()
        self._streams[identity] = Stream(destination, self._permits, refuse)

    def _sweep(self) -> None:
        closed = set(self._streams)
        for name in posix.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                closed.discard(posix.fstat(int(name)).st_ino)
        for identity in closed:
            self._streams.pop(identity, None)
        self._swept_from = len(self._streams) + _SWEPT_FROM

    def _permits(self, destination: Destination) -> bool:
        return self._policy.owner(destination) is Owner.PROGRAM

    def _stream(self, sock: Any) -> Stream | None:
        stream = self._streams.get(_identity(sock)) if self._streams else None
        return None if stream is None or stream.is_free else stream

    def _send(self, real: Any, sock: Any, data: Any, *flags: Any, **options: Any) -> Any:
        return _checked(self._stream(sock), data, lambda: real(sock, data, *flags, **options))

    def _send_encrypted(self, real: Any, sock: Any, data: Any, *flags: Any, **options: Any) -> Any:
        stream = self._stream(sock) if sock._sslobj else None  # without one, it sends as a plain socket
        return _checked(stream, data, lambda: real(sock, data, *flags, **options))

    def _send_to(self, real: Any, sock: Any, data: Any, *rest: Any) -> Any:
        if len(rest) not in (1, 2) or sock.family not in _FAMILIES:
            return real(sock, data, *rest)
        return self._send_message(_socket.socket.sendmsg, sock, [data], (), *(rest if len(rest) == 2 else (0, *rest)))

    def _send_message(
        self, real: Any, sock: Any, pieces: Any, attached: Any = (), flags: int = 0, to: Any = None
    ) -> Any:
        found = None if to is None else self._names.resolve(sock, to)
        if found and self._policy.owner(found[0]) is Owner.OTHER:
            self._record.refuse(found[0], "a datagram")
            _raise(found[0])
        flags |= calls.PASSES if self._is_supervised and (found or to is None) else 0
        pieces, address = list(pieces), () if to is None else (found[1] if found else to,)
        stream = None if found and sock.type != socket.SOCK_STREAM else self._stream(sock)
        return _checked(stream, stream and b"".join(pieces), lambda: real(sock, pieces, attached, flags, *address))

    def _unseen(self, real: Any, sock: Any, *arguments: Any, **options: Any) -> Any:
        if stream := self._stream(sock):
            stream.require_freedom(_UNSEEN)
        return real(sock, *arguments, **options)

    def _detach(self, real: Any, sock: Any) -> Any:
        is_for_tls = sys._getframe(2).f_globals.get("__name__") == "ssl"
        return real(sock) if is_for_tls else self._unseen(real, sock)

    def _wrap_natively(self, real: Any, connection: Any, context: Any, socket: Any = None) -> Any:
        return self._unseen(lambda _: real(connection, context, socket), socket)


def _calling(hook: Callable[..., Any], real: Any) -> Any:
    @dynamo.never_compiled
    def replacement(*arguments: Any, **options: Any) -> Any:
        return hook(real, *arguments, **options)

    return functools.wraps(real)(replacement)


def _identity(sock: Any) -> Any:
    with contextlib.suppress(OSError, AttributeError):
        return posix.fstat(sock.fileno()).st_ino or sock.getsockname()  # macOS numbers no sockets
    return None


def _checked(stream: Stream | None, data: Any, send: Callable[[], Any]) -> Any:
    if stream is None:
        return send()
    with memoryview(data) as view, view.cast("B") as offered:
        stream.check(offered)
        sent = send()
        stream.unsent -= len(offered) if sent is None else sent
    return sent


def _raise(destination: Destination) -> NoReturn:
    address = Address(destination.name or destination.host, destination.port)
    raise ConnectionRefusedError(errno.ECONNREFUSED, f"{os.strerror(errno.ECONNREFUSED)} by torchmatrix: {address}")


def _wrap_memory(real: Any, context: Any, incoming: Any, outgoing: Any, *arguments: Any, **options: Any) -> Any:
    tls = real(context, incoming, outgoing, *arguments, **options)
    tls._torchmatrix_outgoing = outgoing
    return tls


def _shake_hands(real: Any, tls: Any) -> Any:
    """Tie a TLS object, which knows no socket, to the one that will send its first message."""
    outgoing = vars(tls).pop("_torchmatrix_outgoing", None)
    try:
        return real(tls)
    finally:
        if outgoing is not None and outgoing.pending:
            outgoing.write(hello := outgoing.read())
            streams.expect_handshake(hello, tls)


def _encrypt(real: Any, tls: Any, data: Any) -> Any:
    return _checked(getattr(tls, "_torchmatrix_stream", None), data, lambda: real(tls, data))

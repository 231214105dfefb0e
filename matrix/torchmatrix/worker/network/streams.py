"""Follows the bytes that Python is about to send on one connection, and lets only requests to read pass."""

from __future__ import annotations

import contextlib
import re
import weakref
from typing import Any, Callable, Generator, NoReturn

from torchmatrix.portable import addresses
from torchmatrix.worker.network.listeners import TCP, Destination

_REQUEST = re.compile(rb"([A-Z]{3,12}) (\S+) HTTP/1\.[01]\r?\n")
_READS = (b"GET", b"HEAD")
_ASKS_THE_HUB = re.compile(rb"(https?://[^/]+)?[^?]*/api/(models|datasets|spaces)/[^?]+/paths-info/.*")  # with POST
_HELLO = re.compile(rb"\x16\x03.{3}\x01.{5}(.{32})", re.S)  # TLS's first message, with its random number
_LINE = re.compile(rb"[^\n]*\n?")
_A_LINE = -1

# The TLS objects that have written their first message, by its random number.
_handshakes: weakref.WeakValueDictionary[bytes, Any] = weakref.WeakValueDictionary()


def expect_handshake(hello: bytes, tls: Any) -> None:
    """Note that a connection on which this message is sent carries only what `tls` encrypts."""
    if found := _HELLO.match(hello):
        _handshakes[found[1]] = tls


class Stream:
    """`permits` says whether anything may go to a place, and `refuse` raises."""

    def __init__(
        self,
        destination: Destination,
        permits: Callable[[Destination], bool],
        refuse: Callable[[Destination, str], NoReturn],
    ) -> None:
        self._permits, self._refuse = permits, refuse
        self._peer = destination  # or the far end, once a proxy has been asked for a tunnel
        self._refused: tuple[Destination, str] | None = None
        self.is_free = False
        self.unsent = 0  # bytes that have passed, and that the caller will offer again
        self._reader: Generator[int, bytes, None] | None = None
        self._wanted = 0  # by the reader: a line, so many bytes, or 0 between requests
        self._line = b""

    def check(self, data: memoryview) -> None:
        """Raise ConnectionRefusedError unless all this may be sent."""
        if self._refused:
            self._refuse(*self._refused)
        data, self.unsent = data[self.unsent :], max(self.unsent, len(data))
        while data and not self.is_free:
            if not self._wanted:
                self._begin(data)
            elif self._wanted == _A_LINE:
                piece = _LINE.match(data)[0]  # type: ignore[index]
                self._line, data = self._line + piece, data[len(piece) :]
                if piece.endswith(b"\n"):
                    self._advance()
            else:
                skipped = min(self._wanted, len(data))
                self._wanted, data = self._wanted - skipped, data[skipped:]
                if not self._wanted:
                    self._advance()

    def require_freedom(self, what: str, destination: Destination | None = None) -> None:
        """Raise ConnectionRefusedError unless anything may be sent here."""
        self.is_free = self.is_free or self._permits(self._peer)
        if not self.is_free and not (destination and self._permits(destination)):
            self._refused = (destination or self._peer, what)
            self._refuse(*self._refused)

    def _begin(self, data: memoryview) -> None:
        """Judge the start of a request. Who listens is asked only if that decides."""
        hello, request = _HELLO.match(data), self._peer.kind == TCP and _REQUEST.match(data)
        if hello and (tls := _handshakes.pop(hello[1], None)):
            tls._torchmatrix_stream = Stream(self._peer, self._permits, self._refuse)
            self.is_free = True
            return None
        if not request:
            return self.require_freedom("data that is no HTTP request")
        method, target = request.groups()
        if method == b"CONNECT" and not self._permits(self._peer):
            self._peer = _beyond_proxy(target) or self._peer
        elif method not in _READS and not (method == b"POST" and _ASKS_THE_HUB.fullmatch(target)):
            self.require_freedom(f"a {method.decode()}", _beyond_proxy(target))
        self._reader = _request()
        self._wanted = next(self._reader)
        return None

    def _advance(self) -> None:
        assert self._reader
        line, self._line = self._line, b""
        try:
            self._wanted = self._reader.send(line)
        except StopIteration:
            self._wanted = 0
        except ValueError:
            self.require_freedom("data that is no HTTP request")


def _beyond_proxy(target: bytes) -> Destination | None:
    """Return the host that a request to a proxy is for."""
    with contextlib.suppress(ValueError):
        if not target.startswith((b"/", b"@")):
            host, port = addresses.parse(target.decode())
            return Destination(TCP, host, port or 80, name=host)
    return None


def _request() -> Generator[int, bytes, None]:
    """Ask for one request's lines, and for the lengths to skip between them. Raises ValueError."""
    headers = {}
    while line := (yield _A_LINE).strip().lower():
        name, _, value = line.partition(b":")
        headers[name] = value
    if b"chunked" in headers.get(b"transfer-encoding", b""):
        while (size := int((yield _A_LINE).partition(b";")[0], 16)) > 0:
            yield size + len(b"\r\n")
        while (yield _A_LINE).strip():
            pass
    elif (size := int(headers.get(b"content-length", 0))) > 0:
        yield size

"""Finds the requests and their responses in the bytes of one connection. It only reads along."""

from __future__ import annotations

import collections
import hashlib
import re
from typing import Callable, Generator

from torchmatrix.portable.served import HTTP_2, NO_ANSWER, OTHER_PROTOCOL, TLS, UPGRADED

_REQUEST = re.compile(rb"([A-Z-]+) (\S+) HTTP/1\.[01]")
_COULD_BE_A_REQUEST = re.compile(rb"[A-Z-]+( \S*( (H(T(T(P(/(1(\.([01]\r?)?)?)?)?)?)?)?)?)?)?")
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
_BOUNDARY = re.compile(r'boundary="?([^";]+)')
_OPENINGS = {b"\x16\x03": TLS, b"PRI * HTTP/2": HTTP_2}
_SWITCHES, _WITHOUT_BODY = 101, (204, 304)
_LONGEST_LINE = 1 << 16
Reading = Generator[None, None, None]  # waits at each `yield` for more bytes


class Exchange:
    """One request and its response."""

    def __init__(self, method: bytes = b"") -> None:
        self.method, self.request = method, ""
        self.asked_s: float | None = None  # when the request was whole
        self.answered_s = 0.0
        self.status: int | None = None if not method else NO_ANSWER  # None in another protocol
        self.headers: dict[str, str] = {}
        self.body = bytearray()


class _Bytes:
    """One direction of a connection."""

    def __init__(self) -> None:
        self.unread, self.has_ended = bytearray(), False

    def line(self) -> Generator[None, None, bytes]:
        while (end := self.unread.find(b"\n")) < 0:
            if len(self.unread) > _LONGEST_LINE:
                raise ValueError("no line")
            yield
        line = bytes(self.unread[:end]).rstrip(b"\r")
        del self.unread[: end + 1]
        return line

    def headers(self) -> Generator[None, None, dict[str, str]]:
        found = {}
        while line := (yield from self.line()):
            name, _, value = line.decode("latin-1").partition(":")
            found[name.lower()] = value.strip()
        return found

    def body(self, headers: dict[str, str], kept: bytearray | None, is_to_the_end: bool) -> Reading:
        if "chunked" in headers.get("transfer-encoding", "").lower():
            while size := int((yield from self.line()).partition(b";")[0], 16):
                yield from self._take(size, kept)
                yield from self.line()
            yield from self.headers()
        elif "content-length" in headers:
            yield from self._take(int(headers["content-length"]), kept)
        elif is_to_the_end:
            while not self.has_ended:
                yield from self._take(len(self.unread), kept)
                yield
            yield from self._take(len(self.unread), kept)

    def _take(self, size: int, kept: bytearray | None) -> Reading:
        while size > 0:
            while not self.unread:
                yield
            if kept is not None:
                kept += self.unread[:size]
            taken = min(size, len(self.unread))
            del self.unread[:taken]
            size -= taken


class Conversation:
    def __init__(self, keeps_bodies: bool, on_exchange: Callable[[Exchange], None], unread: set[str]) -> None:
        self._keeps_bodies, self._on_exchange, self._unread = keeps_bodies, on_exchange, unread
        self._asked, self._answered = _Bytes(), _Bytes()
        self._requests, self._responses = self._read_requests(), self._read_responses()
        self._open: collections.deque[Exchange] = collections.deque()
        self._protocol, self._now_s = "", 0.0  # empty while it is HTTP/1

    @property
    def awaits_answer(self) -> bool:
        return any(each.asked_s is not None and not (self._protocol and each.answered_s) for each in self._open)

    def asked(self, data: bytes, now_s: float) -> None:
        if not self._protocol:
            self._feed(self._asked, self._requests, data, now_s)
        if self._protocol == OTHER_PROTOCOL:
            if self._open and self._open[0].answered_s:
                self._on_exchange(self._open.popleft())
            self._open = self._open or collections.deque([Exchange()])
            self._open[0].asked_s = now_s

    def answered(self, data: bytes, now_s: float) -> None:
        if not self._protocol:
            self._feed(self._answered, self._responses, data, now_s)
        if self._protocol == OTHER_PROTOCOL and self._open:
            self._open[0].answered_s = now_s

    def end(self, now_s: float, is_by_server: bool) -> None:
        """A request that the server has left without a whole response counts. One that the load gave up does not."""
        if is_by_server and not self._protocol:
            self._answered.has_ended = True
            self.answered(b"", now_s)
        while self._open:
            exchange = self._open.popleft()
            if exchange.status is None and exchange.answered_s:
                self._on_exchange(exchange)
            elif exchange.status is not None and is_by_server:
                exchange.status = NO_ANSWER
                self._finish(exchange, now_s)

    def _feed(self, stream: _Bytes, reading: Reading, data: bytes, now_s: float) -> None:
        stream.unread += data
        self._now_s = now_s
        try:
            next(reading)
        except ValueError:
            opening = (name for start, name in _OPENINGS.items() if self._asked.unread.startswith(start))
            self._give_up(next(opening, OTHER_PROTOCOL))

    def _give_up(self, protocol: str) -> None:
        self._protocol = protocol
        self._unread.add(protocol)
        self._open.clear()

    def _finish(self, exchange: Exchange, now_s: float) -> None:
        exchange.answered_s = now_s
        exchange.asked_s = now_s if exchange.asked_s is None else exchange.asked_s  # it was refused unread
        self._on_exchange(exchange)

    def _read_requests(self) -> Reading:
        stream = self._asked
        while True:
            while b"\n" not in stream.unread:
                if stream.unread and not _COULD_BE_A_REQUEST.fullmatch(stream.unread):
                    raise ValueError("no request")
                yield
            if not (found := _REQUEST.match(bytes(stream.unread[: stream.unread.find(b"\n")]))):
                raise ValueError("no request")
            yield from stream.line()
            self._open.append(exchange := Exchange(found[1]))
            headers, body = (yield from stream.headers()), bytearray()
            yield from stream.body(headers, body if self._keeps_bodies else None, is_to_the_end=False)
            exchange.asked_s = self._now_s
            if boundary := _BOUNDARY.search(headers.get("content-type", "")):  # a new one for each upload
                body = body.replace(boundary[1].encode("latin-1"), b"")
            exchange.request = hashlib.sha256(found[0] + body).hexdigest()[:16] if self._keeps_bodies else ""

    def _read_responses(self) -> Reading:
        stream = self._answered
        while True:
            while not stream.unread:
                yield
            if not self._open or not (found := _STATUS.match((yield from stream.line()))):
                raise ValueError("no response")
            exchange, status, headers = self._open[0], int(found[1]), (yield from stream.headers())
            if status == _SWITCHES:
                self._give_up(HTTP_2 if headers.get("upgrade") == "h2c" else UPGRADED)
                yield
            if status >= 200:
                exchange.status, exchange.headers = status, headers
                if exchange.method != b"HEAD" and status not in _WITHOUT_BODY:
                    yield from stream.body(headers, exchange.body if self._keeps_bodies else None, is_to_the_end=True)
                self._finish(self._open.popleft(), self._now_s)

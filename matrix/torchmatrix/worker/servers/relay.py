"""Holds the server's ports during a turn, passes every byte on unchanged, and notes each request's time."""

from __future__ import annotations

import contextlib
import resource
import selectors
import socket
from time import perf_counter
from typing import Callable, Iterable

from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.servers.conversation import Conversation, Exchange
from torchmatrix.worker.servers.ports import Port

_PIECE_BYTES = 1 << 18
_MOST_UNSENT_BYTES = 64 << 20  # then the sender waits, as it would for a slow reader


class _End:
    """One of a connection's two sockets."""

    other: _End

    def __init__(self, sock: socket.socket, conversation: Conversation, is_server: bool) -> None:
        self.sock, self.conversation, self.is_server = sock, conversation, is_server
        self.unsent, self.events = bytearray(), 0
        self.has_ended = self.is_shut = False  # it sends no more; it has been told that no more will come
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Relay:
    def __init__(self, keeps_bodies: bool, on_exchange: Callable[[Exchange], None]) -> None:
        self._keeps_bodies, self._on_exchange = keeps_bodies, on_exchange
        self._selector = selectors.DefaultSelector()
        self._listeners: dict[Port, socket.socket] = {}
        self._conversations: set[Conversation] = set()
        self.unread: set[str] = set()
        self.connections = self.most_at_once = 0
        self.paused_s = 0.0
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # each connection takes two descriptors here

    def now_s(self) -> float:
        return perf_counter() - self.paused_s

    @property
    def awaits_answer(self) -> bool:
        return any(each.awaits_answer for each in self._conversations)

    def listen(self, ports: Iterable[Port]) -> None:
        """Raises Misuse where another program has taken one."""
        for port in (each for each in ports if each not in self._listeners):
            try:
                sock = self._listeners[port] = port.listener()
                sock.listen(socket.SOMAXCONN)
            except OSError as error:
                raise Misuse(f"another program has taken the server's port {port.named}: {error.strerror}") from None
            sock.setblocking(False)
            self._selector.register(sock, selectors.EVENT_READ, port)

    def release(self) -> None:
        """Leave the ports to another column. Connections that are open stay so."""
        while self._listeners:
            port, sock = self._listeners.popitem()
            self._accept(sock, port)
            self._selector.unregister(sock)
            sock.close()

    def pass_on(self, wait_s: float) -> bool:
        """Pass on what has come, or comes within this time. Return whether there was anything."""
        ready = self._selector.select(wait_s)
        for key, events in ready:
            if isinstance(key.data, Port):
                self._accept(self._listeners[key.data], key.data)
            elif key.data.conversation in self._conversations:
                if events & selectors.EVENT_READ:
                    self._receive(key.data)
                self._settle(key.data)
        return bool(ready)

    def end(self) -> None:
        for conversation in self._conversations:
            conversation.end(self.now_s(), is_by_server=False)

    def _accept(self, listener: socket.socket, port: Port) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while True:
                accepted, conversation = listener.accept()[0], self._new_conversation()
                load, server = _End(accepted, conversation, False), _End(socket.socket(port.family), conversation, True)
                load.other, server.other = server, load
                server.sock.connect_ex(port.spare_address)
                self._settle(load)

    def _new_conversation(self) -> Conversation:
        self._conversations.add(made := Conversation(self._keeps_bodies, self._on_exchange, self.unread))
        self.connections, self.most_at_once = self.connections + 1, max(self.most_at_once, len(self._conversations))
        return made

    def _receive(self, end: _End) -> None:
        try:
            data = end.sock.recv(_PIECE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        now_s, end.has_ended = self.now_s(), not data
        end.other.unsent += data
        self._send(end.other)  # first, so that reading along delays nobody
        if data:
            (end.conversation.answered if end.is_server else end.conversation.asked)(data, now_s)
        elif end.is_server:
            end.conversation.end(now_s, is_by_server=True)

    def _send(self, end: _End) -> None:
        try:
            if end.unsent and not end.is_shut:
                del end.unsent[: end.sock.send(end.unsent)]
            if end.other.has_ended and not end.unsent and not end.is_shut:
                end.is_shut = True
                end.sock.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            end.is_shut = True
        if end.is_shut:
            end.unsent.clear()

    def _settle(self, one: _End) -> None:
        """Send what can be sent, and then wait for what each socket needs next, or close both."""
        ends = (one, one.other)
        for end in ends:
            self._send(end)
        load = one.other if one.is_server else one
        is_over = load.is_shut and (load.has_ended or not load.other.has_ended)
        for end in ends:
            reads = not end.has_ended and len(end.other.unsent) < _MOST_UNSENT_BYTES
            events = 0 if is_over else selectors.EVENT_READ * reads | selectors.EVENT_WRITE * bool(end.unsent)
            if events != end.events:
                if end.events:
                    self._selector.unregister(end.sock)
                if events:
                    self._selector.register(end.sock, events, end)
                end.events = events
            if is_over:
                end.sock.close()
        if is_over:
            self._conversations.remove(one.conversation)
            one.conversation.end(self.now_s(), is_by_server=False)

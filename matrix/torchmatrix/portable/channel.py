"""Carries messages between the controller and its workers: one JSON object a line, over a Unix socket."""

from __future__ import annotations

import array
import json
import select
import socket
from typing import Any

from torchmatrix.portable.messages import Reply, Request


def is_readable(descriptor: int) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(0))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []
        self._buffer = bytearray()

    def send(self, message: Request | Reply, *descriptors: int) -> None:
        line = json.dumps(message).encode() + b"\n"
        if descriptors:
            attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
            line = line[self.connection.sendmsg([line], attached) :]
        if line:
            self.connection.sendall(line)

    def receive(self) -> Any:
        """Return the next message, whose type follows from the one before. Raises EOFError once the peer is gone."""
        while not self._buffer.endswith(b"\n"):
            try:
                data, attached, _, _ = self.connection.recvmsg(1 << 16, socket.CMSG_SPACE(8))
            except ConnectionError as error:
                raise EOFError from error
            if not data:
                raise EOFError
            for _, _, packed in attached:
                self.descriptors.extend(array.array("i", packed))
            self._buffer += data
        message = json.loads(self._buffer)
        self._buffer.clear()
        return message

    def has_data(self) -> bool:
        return is_readable(self.connection.fileno())

    def close(self) -> None:
        self.connection.close()

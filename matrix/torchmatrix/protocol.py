"""Messages between the controller and its workers: one JSON object a line, over a Unix socket.

To a parent: first whether its import is timed, then `fork` (with the child's socket attached) and `reap`.
To a child: one task, such as `time`, and then that task's turns. Each message gets exactly one reply.
"""

from __future__ import annotations

import array
import json
import socket
from typing import Any, Dict

Message = Dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []
        self._buffer = bytearray()

    def send(self, message: Message, descriptor: int | None = None) -> None:
        line = json.dumps(message).encode() + b"\n"
        if descriptor is not None:
            attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor]))]
            line = line[self.connection.sendmsg([line], attached) :]
        if line:
            self.connection.sendall(line)

    def receive(self) -> Message:
        """Raises EOFError once the other side is gone."""
        while not self._buffer.endswith(b"\n"):
            try:
                data, attached, _, _ = self.connection.recvmsg(1 << 16, socket.CMSG_SPACE(4))
            except ConnectionError as error:
                raise EOFError from error
            if not data:
                raise EOFError
            for _, _, packed in attached:
                self.descriptors.extend(array.array("i", packed))
            self._buffer += data
        message: Message = json.loads(self._buffer)
        self._buffer.clear()
        return message

    def close(self) -> None:
        self.connection.close()

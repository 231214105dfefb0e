"""A child's end of its connection to the controller."""

from __future__ import annotations

from typing import Any

from torchmatrix.messages import Reply
from torchmatrix.protocol import Channel
from torchmatrix.worker import placement


class Link:
    def __init__(self, channel: Channel, core: int | None) -> None:
        self._channel, self._core = channel, core

    def hand_over(self, reply: Reply) -> Any:
        """End this turn with a reply, and return the message that begins the next."""
        with placement.waiting_on(self._core):
            self._channel.send(reply)
            return self._channel.receive()

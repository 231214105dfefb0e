"""One child for each column, of which exactly one runs at a time."""

import random
from collections.abc import Iterable

from torchmatrix.measure.workers import CellEnded, Child
from torchmatrix.protocol import Message

_ORDER = random.Random()


def shuffled(columns: Iterable[str]) -> list[str]:
    order = list(columns)
    _ORDER.shuffle(order)
    return order


class Turns:
    """A column whose child ends drops out; the others go on."""

    def __init__(self, children: dict[str, Child], tasks: dict[str, Message]) -> None:
        self.children = children
        self.ended: dict[str, CellEnded] = {}
        self._tasks = tasks

    @property
    def columns(self) -> list[str]:
        return [column for column in self.children if column not in self.ended]

    def start(self) -> dict[str, Message]:
        replies = {column: self.ask(column, self._tasks[column]) for column in shuffled(self.columns)}
        return {column: reply for column, reply in replies.items() if reply is not None}

    def each(self, message: Message, columns: Iterable[str] | None = None) -> dict[str, Message]:
        replies = {column: self.ask(column, message) for column in shuffled(columns or self.columns)}
        return {column: reply for column, reply in replies.items() if reply is not None}

    def ask(self, column: str, message: Message) -> Message | None:
        try:
            return self.children[column].ask(message)
        except CellEnded as ended:
            self.ended[column] = ended
            return None

"""Lets the children of one task, one for each column, run in turn."""

import random
from collections.abc import Iterable
from typing import TypeVar

from torchmatrix.measure.workers.interface import CellEnded, Child
from torchmatrix.messages import Request, Task

T = TypeVar("T")
_ORDER = random.Random()


def shuffled(items: Iterable[T]) -> list[T]:
    order = list(items)
    _ORDER.shuffle(order)
    return order


class Children:
    """Exactly one child runs at a time. A column whose child ends drops out, and the others go on."""

    def __init__(self, children: dict[str, Child], tasks: dict[str, Task]) -> None:
        self._children, self._tasks = children, tasks
        self.ended: dict[str, CellEnded] = {}

    @property
    def columns(self) -> list[str]:
        """Those that have not dropped out."""
        return [column for column in self._children if column not in self.ended]

    def busy_s(self, column: str) -> float:
        """Return the length of all of a child's turns so far."""
        return self._children[column].busy_s

    def start(self, reply_type: type[T]) -> dict[str, T]:
        """Give each child its task, and return the replies by column."""
        replies = {column: self.ask(column, self._tasks[column], reply_type) for column in shuffled(self.columns)}
        return {column: reply for column, reply in replies.items() if reply is not None}

    def each(self, message: Request, reply_type: type[T], columns: Iterable[str] | None = None) -> dict[str, T]:
        """Give each child one turn, in shuffled order, and return the replies by column."""
        replies = {column: self.ask(column, message, reply_type) for column in shuffled(columns or self.columns)}
        return {column: reply for column, reply in replies.items() if reply is not None}

    def ask(self, column: str, message: Request, reply_type: type[T]) -> T | None:
        """Give one child one turn. Return None if it ended instead."""
        try:
            reply: T = self._children[column].ask(message)
        except CellEnded as ended:
            self.ended[column] = ended
            return None
        return reply

    def require_all(self) -> None:
        """Raise what ended a child, if one has."""
        for ended in self.ended.values():
            raise ended

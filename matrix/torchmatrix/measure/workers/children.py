"""Lets the children of one task, one for each column, run in turn."""

import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from torchmatrix.measure.workers.interface import CellEnded, Child
from torchmatrix.portable.messages import Refusal, Request, Task

T = TypeVar("T")
_ORDER = random.Random()


def shuffled(items: Iterable[T]) -> list[T]:
    order = list(items)
    _ORDER.shuffle(order)
    return order


class Children:
    """Exactly one child runs at a time. A column whose child ends drops out, and the others go on."""

    def __init__(self, children: dict[str, Child], tasks: dict[str, Task], overlap: bool, core: int | None) -> None:
        self._children, self._tasks, self.core, self._overlap = children, tasks, core, overlap
        self._has_begun, self._last = False, ""
        self._started: dict[str, Any] | None = None
        self.left_changes = False  # in a process that is shared
        self.sources: list[dict[str, str]] = []  # the user's files as each child found them
        self.gaps: list[tuple[str, str, str, str]] = []  # each one's column, question, name and cause
        self.loads_dynamo = False
        self.turned_off: set[str] = set()
        self.refused: list[Refusal] = []
        self.unguarded: set[str] = set()  # why the kernel could refuse nothing
        self.ended: dict[str, CellEnded] = {}

    @property
    def columns(self) -> list[str]:
        """Those that have not dropped out."""
        return [column for column in self._children if column not in self.ended]

    def busy_s(self, column: str) -> float:
        """Return the length of all of a child's turns so far."""
        return self._children[column].busy_s

    def begin(self) -> None:
        """Have the children set up side by side, where they may. `start` waits for them."""
        if self._overlap and not self._has_begun:
            self._has_begun = True
            for column, task in self._tasks.items():
                self.send(column, task)

    def start(self, reply_type: type[T]) -> dict[str, T]:
        """Give each child its task, once, and return the replies by column."""
        if self._started is None:
            self.begin()
            self._started = {
                column: self.reply(column, reply_type) if self._has_begun else self.ask(column, task, reply_type)
                for column, task in shuffled(self._tasks.items())
            }
        return {column: reply for column, reply in self._started.items() if reply is not None}

    def finish(self, message: Request, reply_type: type[T]) -> dict[str, T]:
        """Give each child its last turn, which is not timed and so may overlap as the set-up does."""
        if self._overlap:
            return self.at_once(dict.fromkeys(self.columns, message), reply_type)
        return self.each(message, reply_type)

    def at_once(self, messages: Mapping[str, Request], reply_type: type[T]) -> dict[str, T]:
        """Let these children do something untimed side by side, and return the replies by column."""
        for column, message in messages.items():
            self.send(column, message)
        replies = {column: self.reply(column, reply_type) for column in messages}
        return {column: reply for column, reply in replies.items() if reply is not None}

    def on_first_pass(self, column: str, tell: Callable[[], None]) -> None:
        self._children[column].on_first_pass(tell)

    def end(self, column: str) -> None:
        """End a child that has done its task, so that the others get its memory and ports."""
        self._children[column].kill()
        self._children[column].close()

    def restart_clocks(self) -> None:
        """Give each child its whole time limit again."""
        for child in self._children.values():
            child.busy_s = 0.0

    def in_order(self, columns: Iterable[str]) -> list[str]:
        """Shuffle them so that none has two turns in a row, the second of which would find caches and GPU its own."""
        order = shuffled(columns)
        return [*order[1:], order[0]] if order[:1] == [self._last] else order

    def each(self, message: Request, reply_type: type[T], columns: Iterable[str] | None = None) -> dict[str, T]:
        """Give each child one turn, in shuffled order, and return the replies by column."""
        replies = {
            column: self.ask(column, message, reply_type)
            for column in self.in_order(self.columns if columns is None else columns)
        }
        return {column: reply for column, reply in replies.items() if reply is not None}

    def ask(self, column: str, message: Request, reply_type: type[T]) -> T | None:
        """Give one child one turn. Return None if it ended instead."""
        self._last = column
        self.send(column, message)
        return self.reply(column, reply_type)

    def require_all(self) -> None:
        """Raise what ended a child, if one has."""
        for ended in self.ended.values():
            raise ended

    def send(self, column: str, message: Request) -> None:
        self._children[column].send(message)

    def reply(self, column: str, reply_type: type[T]) -> T | None:
        """Wait for the end of a child's turn. Return None if it ended instead."""
        try:
            reply = self._children[column].reply()
        except CellEnded as ended:
            self.ended[column] = ended
            self._note(column, ended.reply)
            return None
        self.sources += [reply["sources"]] if "sources" in reply else []
        self._note(column, reply)
        return cast(T, reply)

    def _note(self, child: str, reply: Mapping[str, Any]) -> None:
        for question, causes in reply.get("gaps", {}).items():
            self.gaps += [(self._tasks[child]["column"], question, name, why) for name, why in causes.items()]
        self.left_changes |= reply.get("left_changes", False) or bool(self.gaps)  # the next case would inherit them
        self.loads_dynamo |= reply.get("loads_dynamo", False)
        self.turned_off.update(reply.get("turned_off", ()))
        self.refused += reply.get("refused", ())
        self.unguarded.update(filter(None, [reply.get("unguarded")]))

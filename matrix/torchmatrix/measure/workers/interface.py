"""States what the measuring code needs of a worker. `processes.py` has the real ones."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol

from torchmatrix.measure.budget import Budget
from torchmatrix.model.columns import Column, Environment
from torchmatrix.portable.messages import Failure, Request
from torchmatrix.portable.names import OUT_OF_MEMORY


class CellEnded(Exception):
    """A child skipped its case, raised, died or ran out of time."""

    def __init__(self, status: Literal["skipped", "failed", "timeout"], message: str, reply: Failure | None = None):
        super().__init__(message)
        self.status = status
        self.message = message
        self.reply: Failure = reply or {}
        self.doing = ""  # when its time ran out, such as "compiling"

    @property
    def lacks_memory(self) -> bool:
        return self.status == "failed" and lacks_memory(self.message)


def lacks_memory(error: str) -> bool:
    return bool(OUT_OF_MEMORY.search(error)) or "SIGKILL" in error


class ParentLost(Exception):
    """A parent could not import torch, or died."""


class Child(Protocol):
    busy_s: float

    def take_on(self, log: Path, on_silence: Callable[[str], None]) -> None:
        """Begin counting time for a new task, whose output goes to this log.

        While the child is silent for long, `on_silence` is told what it is doing.
        """

    def on_first_pass(self, tell: Callable[[], None]) -> None:
        """Call this once, while waiting for a reply, when a program's survey has noted a pass."""

    def send(self, message: Request) -> None:
        """Let the child run."""

    def reply(self) -> Any:
        """Wait for the child's reply, and stop it. Raises CellEnded or OutOfBudget."""

    def kill(self) -> None:
        """End the child without waiting, so that several children can be torn down side by side."""

    def close(self) -> None: ...


class Parent(Protocol):
    def wait_until_ready(self) -> float:
        """Return the seconds that `import torch` took. Raises ParentLost."""

    def begin_preloading(self) -> None:
        """Import Dynamo. `wait_until_ready` waits for that."""

    def fork(self, log: Path, fresh: bool, timeout_s: float, budget: Budget) -> Child: ...

    def close(self) -> None: ...


# The column, its environment, the run's variables for it, its log, and whether the import is timed.
Launcher = Callable[[Column, Environment, dict[str, str], Path, bool], Parent]

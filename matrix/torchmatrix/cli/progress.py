"""The progress bar. It is redrawn only when asked, never by a thread that could disturb a burst."""

import math
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from torchmatrix.privacy import without_secrets

_REDRAW_S = 0.25
_PLAIN_LINE_S = 20  # without a terminal, as in CI, a line this often stands in for the bar


class Bar:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._bar: tuple[Progress, TaskID] | None = None
        self._shown = time.monotonic()

    def tell(self, line: str) -> None:
        self.pause()
        self._console.print(without_secrets(line))

    def update(self, doing: str, done_s: float, left_s: float | None) -> None:
        now = time.monotonic()
        if now - self._shown < (_REDRAW_S if self._console.is_terminal else _PLAIN_LINE_S):
            return
        self._shown = now
        left = f"about {_clock(left_s)} left" if left_s and left_s > 0 else "estimating"
        doing = "".join(character for character in doing if character.isprintable())
        if not self._console.is_terminal:
            self._console.print(f"Measuring: {_clock(done_s)} so far, {left}; {doing}")
            return
        bar, task = self._bar = self._bar or self._start()
        share = done_s / (done_s + left_s) if left_s else 0
        bar.update(task, completed=share, description=f"{_clock(done_s)}, {left}  {doing}", refresh=True)

    def pause(self) -> None:
        if self._bar:
            self._bar[0].stop()
            self._bar = None

    def _start(self) -> tuple[Progress, TaskID]:
        text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        bar = Progress(BarColumn(20), text, console=self._console, auto_refresh=False, transient=True, expand=True)
        bar.start()
        return bar, bar.add_task("", total=1)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes}:{rest:02d}"

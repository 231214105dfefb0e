"""States what a measuring command tells its user while it works."""

from typing import Protocol


class Progress(Protocol):
    def tell(self, line: str) -> None:
        """Print a line that stays."""

    def update(self, doing: str, done_s: float, left_s: float | None) -> None:
        """Redraw the bar. It is called between rounds only, so that drawing never competes with a burst."""

    def pause(self) -> None:
        """Take the bar off the screen."""


class Silent:
    def tell(self, line: str) -> None:
        pass

    def update(self, doing: str, done_s: float, left_s: float | None) -> None:
        pass

    def pause(self) -> None:
        pass

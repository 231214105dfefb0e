"""Reads from /proc what a process and those below it are doing: where they listen, and whether they work."""

from __future__ import annotations

import contextlib
import posix  # its functions are not redirected
from typing import Iterator, Sequence

_LISTEN, _ESTABLISHED, _UNIX_LISTENS = "0A", "01", "00010000"
_STATE, _USER_TICKS, _SYSTEM_TICKS = 0, 11, 12  # places in /proc/PID/stat, after the program's name
_IDLE_TICKS_A_SECOND = 10  # a tenth of a core, which a server may spend on looking for work


class Family:
    def __init__(self, pids: Sequence[int]) -> None:
        self.pids = pids

    def ports(self, are_connected: bool = False) -> set[int]:
        """Return the TCP ports on which it listens, or else those of its open connections."""
        state, own = _ESTABLISHED if are_connected else _LISTEN, set(self._sockets())
        rows = [row for table in ("tcp", "tcp6") for row in _rows(table)] if own else []
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == state and row[9] in own}

    def unix_sockets(self) -> set[str]:
        """Return the paths at which it listens."""
        own = set(self._sockets())
        return {row[7] for row in _rows("unix") if len(row) > 7 and row[3] == _UNIX_LISTENS and row[6] in own}

    def states(self) -> set[str]:
        """Return the states of its threads, such as R for one that runs."""
        stats = (_stat(f"{pid}/task/{thread}") for pid in self.pids for thread in _listed(f"{pid}/task"))
        return {each[_STATE] for each in stats if each}

    def cpu_ticks(self) -> int:
        return sum(int(each[_USER_TICKS]) + int(each[_SYSTEM_TICKS]) for each in map(_stat, self.pids) if each)

    def _sockets(self) -> Iterator[str]:
        for path in (f"/proc/{pid}/fd/{name}" for pid in self.pids for name in _listed(f"{pid}/fd")):
            with contextlib.suppress(OSError):
                if (link := posix.readlink(path)).startswith("socket:["):
                    yield link[len("socket:[") : -1]


class Rest:
    """Tells for how long a family has done next to nothing. One that waits for a core is not at rest."""

    def __init__(self) -> None:
        self._since_s, self._read_s, self._ticks, self._was_working = 0.0, 0.0, -1, False

    def length_s(self, family: Family, now_s: float) -> float:
        ticks, is_working = family.cpu_ticks(), bool(family.states() & {"R", "D"})
        allowed, self._read_s = 1 + _IDLE_TICKS_A_SECOND * (now_s - self._read_s), now_s
        if self._ticks < 0 or ticks - self._ticks > allowed or (is_working and self._was_working):
            self._since_s = now_s
        self._ticks, self._was_working = ticks, is_working
        return now_s - self._since_s


def _listed(path: str) -> list[str]:
    with contextlib.suppress(OSError):
        return posix.listdir(f"/proc/{path}")
    return []


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(f"/proc/{path}", errors="replace") as file:
        return file.read()
    return ""


def _stat(path: int | str) -> list[str]:
    return _text(f"{path}/stat").rpartition(")")[2].split()


def _rows(table: str) -> list[list[str]]:
    return [line.split() for line in _text(f"net/{table}").splitlines()[1:]]

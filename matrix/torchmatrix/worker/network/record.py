"""Notes what was refused, and finds the user's line that each refusal belongs to."""

from __future__ import annotations

import faulthandler
import os
import re
import signal
import sys
from typing import Any, Sequence

from torchmatrix.portable.addresses import Address
from torchmatrix.portable.messages import Place, Refusal
from torchmatrix.worker import patches
from torchmatrix.worker.files.journal import Journal
from torchmatrix.worker.network.listeners import UDP, Destination
from torchmatrix.worker.process import failures, project

WHERE_ARE_YOU = signal.SIGWINCH  # a process that does not expect it ignores it
_FRAME = re.compile(r'\s*File "(.+)", line (\d+) in ')
_MOST = 20


class Record:
    def __init__(self, scratch: str) -> None:
        self._journal = Journal(scratch, "network")
        self._noted: set[tuple[Any, ...]] = set()

    def refuse(self, destination: Destination, what: str) -> None:
        """Note a refusal in this thread."""
        place = _here()
        self._add((destination, what, place), destination, what, place, ())

    def refuse_other(self, destination: Destination, what: str, lineage: Sequence[int]) -> bool:
        """Note a refusal in another process, which is given with its ancestors. Return whether that is news."""
        return self._add((destination, what), destination, what, None, lineage)

    def watch_for_lines(self) -> None:
        """Get ready to tell the line behind a refusal in compiled code, or in a child program."""
        faulthandler.register(WHERE_ARE_YOU, self._journal.open(), all_threads=False)

        def noting_child(real: Any) -> Any:
            def execute_child(child: Any, *arguments: Any, **options: Any) -> None:
                real(child, *arguments, **options)
                self._journal.add("started", child.pid, _here())

            return execute_child

        def noting_shell(real: Any) -> Any:
            def system(command: Any) -> Any:
                self._journal.add("waits", os.getpid(), _here())
                try:
                    return real(command)
                finally:
                    self._journal.add("waits", os.getpid(), None)

            return system

        patches.replace("subprocess:Popen._execute_child", noting_child, needed_by=())
        patches.replace("os:system", noting_shell, needed_by=())

    def refusals(self) -> list[Refusal]:
        entries = self._journal.entries()
        started = {entry[1]: entry[2] for entry in entries if entry[0] == "started"}
        waits: dict[int, Place | None] = {}
        found: dict[tuple[Any, ...], Refusal] = {}
        for at, (kind, *rest) in enumerate(entries):
            if kind == "waits":
                waits[rest[0]] = rest[1]
            elif kind == "refused":
                destination, what, place, lineage = Destination(*rest[0]), *rest[1:]
                outer = (started.get(pid) or waits.get(pid) for pid in lineage)
                file, line, _ = place or _dumped(entries[at + 1 : at + 100]) or next(filter(None, outer), ("", 0, ""))
                address = str(Address(destination.name or destination.host, destination.port))
                # Compiled code may try each of a host's numbers, after libc has sorted them by connecting over UDP.
                key = (what, file, line, destination.port if lineage and destination.port else address)
                if key not in found or destination.kind != UDP:
                    found[key] = {"address": address, "what": what, "file": project.in_working_tree(file), "line": line}
        return list(found.values())[:_MOST]

    def _add(self, key: tuple[Any, ...], *entry: Any) -> bool:
        if is_new := key not in self._noted and len(self._noted) < 10 * _MOST:
            self._noted.add(key)
            self._journal.add("refused", *entry)
        return is_new


def _here() -> Place | None:
    return failures.place_of(sys._getframe())


def _dumped(following: list[list[Any]]) -> Place | None:
    """Return the user's place in the stack that a process wrote, innermost first, when it was asked."""
    frames = []
    for kind, *rest in following:
        if kind == "refused":
            break
        if kind == "text" and (frame := _FRAME.match(rest[0])):
            frames.append((frame[1], int(frame[2])))
    return failures.users_place(reversed(frames))

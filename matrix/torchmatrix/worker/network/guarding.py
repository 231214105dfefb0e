"""Puts both guards in place, in a child and in each Python that it starts, and tells what they did."""

from __future__ import annotations

import os
import socket
from typing import NamedTuple, Sequence

from torchmatrix import signals
from torchmatrix.portable.addresses import ANYWHERE
from torchmatrix.portable.messages import Guarded
from torchmatrix.worker.network import supervisor
from torchmatrix.worker.network.policy import Policy
from torchmatrix.worker.network.record import Record
from torchmatrix.worker.network.sockets import Guard


class Terms(NamedTuple):
    """All that another process needs to follow the same rules."""

    allowed: Sequence[str]
    parent: tuple[int, int, int | None]  # a signals.Process, from which all the program's processes descend
    gap: str  # why the kernel holds no calls, if it does not


_adopted: list[tuple[Record, str]] = []


def begin(allowed: Sequence[str], parent: socket.socket) -> Terms | None:
    """Have the kernel guard this process and all that it starts, as far as it can."""
    if ANYWHERE in allowed:
        return None
    try:
        supervisor.ask_for_supervision(parent, allowed)
        gap = ""
    except OSError as error:
        gap = str(error)
    return Terms(allowed, signals.identify(os.getppid()), gap)


def adopt(terms: Terms, scratch: str) -> None:
    record = Record(scratch)
    Guard(Policy(terms.allowed, signals.Process(*terms.parent)), record, is_supervised=not terms.gap).install()
    if not terms.gap:
        record.watch_for_lines()
    _adopted.append((record, terms.gap))


def report() -> Guarded:
    if not _adopted:
        return {}
    record, gap = _adopted[0]
    return {"refused": record.refusals(), "unguarded": gap}

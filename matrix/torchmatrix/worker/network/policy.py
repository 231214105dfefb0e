"""Says where a program may send whatever it likes."""

from __future__ import annotations

import contextlib
import os
import re
from _socket import getaddrinfo  # the program's own is patched
from typing import Iterable

from torchmatrix import signals
from torchmatrix.portable.addresses import Address, parse, standard_host
from torchmatrix.worker.network.listeners import UNIX, Destination, Listeners, Owner

_DNS = 53
_LOOPBACK = {"127.0.0.1", "::1"}  # one host, since `localhost` may give either
# The sockets through which libc looks up hosts and users, and those of the drivers of GPUs and InfiniBand.
_OF_THE_SYSTEM = re.compile(
    r"(/var)?/run/(\.?nscd|systemd/(resolve|userdb)/|avahi-daemon/|nslcd/|samba/winbindd/|nvidia|ibacm)"
    r"|/var/lib/sss/pipes/nss|/tmp/nvidia-|@(cuda|nvidia)"
)


class Policy:
    def __init__(self, allowed: Iterable[str], ancestor: signals.Process) -> None:
        self._allowed = list(map(parse, allowed))
        self._numbers: dict[str, set[str]] = {}  # of each allowed host, as far as they have been seen
        self._listeners = Listeners(ancestor)
        self._mps = os.path.join(os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps", "")

    def owner(self, destination: Destination) -> Owner:
        """Return who is there. A place that is allowed counts as the program's own."""
        if destination.kind == UNIX:
            is_needed = _OF_THE_SYSTEM.match(destination.host) or destination.host.startswith(self._mps)
        else:
            is_needed = destination.port in (_DNS, 0)  # libc connects to port 0 to sort a host's addresses
        if is_needed or any(self._covers(each, destination) for each in self._allowed):
            return Owner.PROGRAM
        return self._listeners.owner(destination)

    def _covers(self, allowed: Address, destination: Destination) -> bool:
        if allowed.port not in (0, destination.port):
            return False
        if allowed.host in (destination.host, destination.name):
            return True
        if allowed.host.startswith(("/", "@")) or destination.kind == UNIX:
            return _is_at(destination.host, allowed.host)
        if destination.name and destination.host not in _LOOPBACK:
            return False  # many hosts may share one number
        numbers = self._numbers.setdefault(allowed.host, set())
        if destination.host not in numbers:
            with contextlib.suppress(OSError):
                numbers.update(standard_host(str(each[4][0])) for each in getaddrinfo(allowed.host, None))
            numbers.update(_LOOPBACK if numbers & _LOOPBACK else ())
        return destination.host in numbers


def _is_at(path: str, allowed: str) -> bool:
    """Return whether a socket is the allowed one, or is in the allowed folder, as libpq's `host` names it."""
    if not (os.path.isabs(path) and os.path.isabs(allowed)):
        return False
    return os.path.realpath(allowed) in (os.path.realpath(path), os.path.realpath(os.path.dirname(path)))

"""Waits until a server listens and has finished starting."""

from __future__ import annotations

import os
from time import perf_counter
from typing import Callable

from torchmatrix.portable.family import Rest
from torchmatrix.portable.messages import Failure
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.servers.ports import Port, Ports
from torchmatrix.worker.servers.relay import Relay
from torchmatrix.worker.servers.server import Server

_LOOK_S = 0.05
_SETTLED_S = 0.15  # at rest after it listens: its other workers have loaded their models too
_UNSETTLED_S = 30  # a server that never rests gets its load after so long
_GIVEN_UP_S = 20  # at rest without listening
_RESTARTS = 4  # tracebacks before it listens, from workers that a supervisor starts again and again


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure["error"])
        self.failure = failure


class Listening:
    """Where a server listens, as of the last look."""

    def __init__(self, server: Server, relay: Relay) -> None:
        self._server, self._relay, self._ports = server, relay, Ports(os.environ[SCRATCH])
        self.relayed: list[Port] = []
        self.others: set[str] = set()  # the ports and paths that it holds itself

    @property
    def names(self) -> list[str]:
        return sorted({*(f"port {each.named}" for each in self.relayed), *self.others})

    def wait(self, limit_s: float) -> float:
        """Return when it first listened, since its start. Raises Failed."""
        rest, listened_s = Rest(), 0.0
        while True:
            rested_s, now_s = self._look(rest), perf_counter() - self._server.began_s
            listened_s = listened_s or now_s * bool(self.names)
            if self._server.status is not None:
                raise Failed(self._or_taken(self._server.failure("before it listened")))
            if self.names and (rested_s >= _SETTLED_S or now_s > min(limit_s, listened_s + _UNSETTLED_S)):
                return listened_s
            if not self.names and self._server.logged_errors() >= _RESTARTS:
                raise Failed(self._or_taken(self._server.with_logged_error("the server's workers keep failing")))
            if not self.names and (rested_s > _GIVEN_UP_S or now_s > limit_s):
                why = (
                    f"did nothing for {_GIVEN_UP_S} s"
                    if rested_s > _GIVEN_UP_S
                    else f"took {now_s:.0f} s; see --timeout"
                )
                last = "".join(f'. Its last line is "{line[:200]}"' for line in self._server.last_lines(1))
                failure: Failure = {"error": f"the server never listened, and {why}{last}"}
                failure["place"] = self._server.place()
                raise Failed(self._or_taken(failure))

    def wait_for_another(self, is_enough: Callable[[float], bool]) -> bool:
        """Return whether it opens another port before it has rested enough, as after a port for its metrics."""
        rest, known = Rest(), self.names
        while self.names == known and self._server.status is None:
            if is_enough(self._look(rest)):
                return False
        return self._server.status is None

    def _look(self, rest: Rest) -> float:
        """Return for how long it has been at rest."""
        until_s = perf_counter() + _LOOK_S
        while (left_s := until_s - perf_counter()) > 0:
            self._relay.pass_on(left_s)
        family, moved = self._server.family(), self._ports.all()
        ports, scratch = family.ports(), os.environ[SCRATCH]
        self.relayed = [each for each in moved if each.spare in ports]
        paths = {each for each in family.unix_sockets() if "/pymp-" not in each and not each.startswith(("@", scratch))}
        self.others = {f"port {each}" for each in ports - {port.spare for port in moved}} | paths
        self._relay.listen(self.relayed)
        return rest.length_s(family, perf_counter())

    def _or_taken(self, failure: Failure) -> Failure:
        for port in [each for each in self._ports.all() if not each.spare][-1:]:
            said = f"port {port.named} is taken by another program; stop that, or give the server and the load another"
            return {**failure, "error": said}
        return failure

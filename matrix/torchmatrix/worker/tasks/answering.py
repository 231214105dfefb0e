"""Runs a server under the user's load, in turns of some requests."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from time import perf_counter
from typing import Any, cast

from torchmatrix.portable.messages import Failure, ScriptTurn, Task
from torchmatrix.portable.served import NO_ANSWER, UNRELAYED, Response, Served
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.servers.conversation import Exchange
from torchmatrix.worker.servers.load import Load
from torchmatrix.worker.servers.relay import Relay
from torchmatrix.worker.servers.server import Server
from torchmatrix.worker.servers.starting import Failed, Listening

_LOOK_S = 0.02
_REQUESTS_A_CONNECTION = 10  # in a turn. Its end lets the queue run empty, which must be rare beside them
_LONG_TURN_S = _DRAINING_S = 1.0
_LATE_PORT_S = 5  # at rest
_HANGS_S = 10  # after an error, as in the thread that serves the model
_LOGGING_S = 0.2  # a server prints an error after it has answered
_MOST_RESPONSES, _MOST_KEPT_BYTES = 2000, 64 << 20
_BROKEN, _ANY_ERROR = (500, NO_ANSWER), 400


def perform(link: Link, task: Task) -> Any:
    run = _Run(link, task)
    try:
        run.to_the_end()
        failure: Failure = {}
    except Failed as failed:
        failure = failed.failure
    except Misuse as error:
        failure = {"error": str(error)}
    return {**run.ended(has_failed=bool(failure)), **failure}


class _Run:
    def __init__(self, link: Link, task: Task) -> None:
        self._link, self._order, self._is_watched = link, task["load"], bool(task.get("watch"))
        self._server = Server(link, task)
        self._relay = Relay(self._order.get("keeps_responses", False), self._note)
        self._listening = Listening(self._server, self._relay)
        self._load: Load | None = None
        self._seen = Served(latencies_s=[], after_pause=[], responses=[], stamps_s=[], stopped=False)
        self._statuses: Counter[int] = Counter()
        self._early_errors = 0  # tracebacks before it listened
        self._good_requests: int | None = None  # before the first that broke
        self._began_s, self._first_s, self._kept_bytes = 0.0, math.inf, 0

    @property
    def _requests(self) -> int:
        return len(self._seen["latencies_s"])

    def to_the_end(self) -> None:
        """Raises Failed."""
        self._seen["startup_s"] = self._listening.wait(self._order["listen_s"])
        self._early_errors, turn = self._server.logged_errors(), self._pause()
        while True:
            self._load, self._began_s, self._relay.connections = Load(self._order), self._relay.now_s(), 0
            while self._take(turn):
                self._load.halt()
                self._drain()
                turn = self._pause()
                self._seen["after_pause"].append(self._requests)
                self._load.go_on()
            self._seen["seconds"] = self._relay.now_s() - self._began_s
            self._load.kill()
            if not self._seen["stopped"]:
                self._drain()
            self._relay.end()
            if not self._came_too_early():
                return self._require_success()
            self._listening.wait(self._order["listen_s"])

    def ended(self, has_failed: bool) -> Served:
        if self._load:
            self._load.kill()
        self._relay.release()
        ticks = self._good_requests if has_failed and self._good_requests is not None else self._requests
        unread = sorted(self._relay.unread) if self._relay.connections else [UNRELAYED]
        return cast(Served, {**self._seen, **self._server.seen(), "ticks": ticks, "unread": unread, "done": True})

    def _pause(self) -> ScriptTurn:
        self._relay.release()
        began_s = perf_counter()
        turn: ScriptTurn = self._link.hand_over(Served(ticks=self._requests))
        self._relay.listen(self._listening.relayed)
        self._relay.paused_s += perf_counter() - began_s
        return turn

    def _take(self, turn: ScriptTurn) -> bool:
        """Take a turn, and return whether the load goes on after it."""
        assert self._load
        relay, order = self._relay, self._order
        began_s, before, looked_s = relay.now_s(), self._requests, 0.0
        heard_s = began_s
        while True:
            has_passed, now_s = relay.pass_on(_LOOK_S), relay.now_s()
            if not has_passed or now_s > looked_s + _LOOK_S:
                looked_s = now_s
                if self._load.status is not None:
                    return False
                if self._server.status:
                    raise Failed(self._server.failure("under the load"))
            heard_s = now_s if has_passed else heard_s
            if now_s > heard_s + _HANGS_S and relay.awaits_answer and self._server.logged_errors() > self._early_errors:
                raise Failed(self._server.with_logged_error(f"a request then got no answer for {_HANGS_S} s"))
            if self._requests >= order.get("most", math.inf) or now_s > self._first_s + order.get("limit_s", math.inf):
                self._seen["stopped"] = True
                return False
            if "until" in turn and self._requests >= turn["until"]:
                return True
            is_enough = self._requests - before >= _REQUESTS_A_CONNECTION * max(1, relay.most_at_once)
            if "for_s" in turn and now_s - began_s >= (turn["for_s"] if is_enough else _LONG_TURN_S):
                return True

    def _drain(self) -> None:
        """Let the server answer all that the load has sent."""
        deadline_s = perf_counter() + _DRAINING_S
        while (self._relay.pass_on(0) or self._relay.awaits_answer) and perf_counter() < deadline_s:
            self._relay.pass_on(_LOOK_S * self._relay.awaits_answer)

    def _note(self, exchange: Exchange) -> None:
        if self._load is None or self._requests >= self._order.get("most", math.inf) or exchange.asked_s is None:
            return
        self._first_s = min(self._first_s, exchange.answered_s)
        self._seen["latencies_s"].append(exchange.answered_s - exchange.asked_s)
        if self._is_watched:
            self._seen["stamps_s"].append(perf_counter() - self._server.began_s)
            self._server.passed()
        if exchange.status is None:
            return
        self._statuses[exchange.status] += 1
        if exchange.status in _BROKEN and self._good_requests is None:
            self._good_requests = self._requests - 1
        if exchange.request and len(self._seen["responses"]) < _MOST_RESPONSES:
            self._kept_bytes += len(exchange.body)
            body = exchange.body.decode("latin-1") if self._kept_bytes <= _MOST_KEPT_BYTES else None
            digest = hashlib.sha256(exchange.body).hexdigest()[:16]
            self._seen["responses"].append(Response(exchange.request, exchange.status, exchange.headers, body, digest))

    def _came_too_early(self) -> bool:
        """Return whether the load has reached nothing, and the server has opened another port since."""
        assert self._load
        if self._relay.connections or (self._listening.others and not self._load.status):
            return False
        deadline_s = self._server.began_s + self._order["listen_s"]
        return self._listening.wait_for_another(
            lambda at_rest_s: at_rest_s > _LATE_PORT_S or perf_counter() > deadline_s
        )

    def _require_success(self) -> None:
        assert self._load
        has_failed, total = bool(self._load.status) and not self._seen["stopped"], sum(self._statuses.values())
        broken = sum(self._statuses[each] for each in _BROKEN)
        deadline_s = perf_counter() + _LOGGING_S * bool(broken or has_failed)
        while perf_counter() < deadline_s:
            self._relay.pass_on(_LOOK_S)
        if self._server.status or (has_failed and self._server.status is not None):
            raise Failed(self._server.failure("under the load"))
        if broken and self._server.logged_errors() > self._early_errors:
            raise Failed(self._server.with_logged_error(f"{broken} of {total} requests got status 500 or no answer"))
        if not self._relay.connections and (has_failed or not self._listening.others):
            said = self._load.failure() if has_failed else "the load ended without a request"
            raise Failed({"error": f"{said.rstrip('.')}. The server listens on {' and '.join(self._listening.names)}"})
        if total and not any(NO_ANSWER < each < _ANY_ERROR for each in self._statuses):
            status = self._statuses.most_common(1)[0][0]
            raise Failed({"error": f"no request succeeded: they got {f'status {status}' if status else 'no answer'}"})
        if has_failed:
            raise Failed({"error": self._load.failure()})

"""What the controller orders of a server and its load, and what comes back. Turns are a script's, by requests."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence, TypedDict

# Requests in these protocols cannot be told apart, so they are neither timed nor compared.
TLS, HTTP_2, UPGRADED = "TLS", "HTTP/2", "a WebSocket"
UNRELAYED = "a Unix socket, or a port that compiled code or the kernel chose"
OTHER_PROTOCOL = "another protocol than HTTP"  # a request is timed as what the load sends before an answer comes
NO_ANSWER = 0  # in place of a status


class LoadOrder(TypedDict, total=False):
    command: str
    variables: dict[str, str]  # the user's own, so that the load is the same in all columns
    listen_s: float  # how long the server may take to listen
    most: int  # requests, after which the load is stopped
    limit_s: float  # the same, from the first request
    keeps_responses: bool
    seed: int
    has_fast_clock: bool


class Response(NamedTuple):
    """It goes to the controller to be compared, and is never stored."""

    request: str  # a digest of its method, address and body
    status: int
    headers: dict[str, str]
    body: str | None  # its bytes, as Latin-1; None where it is too large to keep
    digest: str


class Served(TypedDict, total=False):
    ticks: int  # the requests that were answered. A turn's end has only this
    done: bool
    stopped: bool  # the load would have gone on
    startup_s: float
    seconds: float  # that the load ran
    latencies_s: list[float]
    after_pause: list[int]  # the places of those that were the first of their turn
    unread: list[str]  # the protocols that were met besides HTTP/1
    responses: list[Response]
    stamps_s: list[float]  # when each request ended, on the clock of the watchers
    watched: dict[str, Any]


class Sketched(NamedTuple):
    """The first fields of a tensor's sketch, and the size of its rounding errors."""

    sums: Sequence[float]
    norm: float
    shape: Sequence[int]
    dtype: str
    nans: int
    infinities: int
    rounding: float


class ModelCall(TypedDict, total=False):
    """A call of a module that no other module has made. Tensors go by their place in the arguments or the result."""

    model: str  # its class
    name: str
    at_s: float
    plain: str  # a digest of the arguments that are no tensors
    inputs: dict[str, Sketched]
    outputs: dict[str, Sketched]
    layers: dict[str, dict[str, Sketched]]  # in the order in which they ended
    rounding: float  # the coarsest of any layer

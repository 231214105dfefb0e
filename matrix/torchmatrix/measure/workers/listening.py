"""Tells a server that waits for requests from a program that has opened a port beside its work."""

import ast
import contextlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from torchmatrix import signals
from torchmatrix.portable.family import Family, Rest

_LOOK_S = 0.5
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+) in (.+)$', re.M)
# A main thread in one of these waits for requests, or watches over the workers that do.
_SERVES = re.compile(
    r"/socketserver\.py (serve_forever|handle_request)|/socket\.py accept|/asyncio/\w+\.py (run_forever|run)$"
    r"|-packages/(uvicorn|gunicorn|hypercorn|granian|waitress|cheroot|werkzeug|gradio|litserve|twisted|gevent)/"
    r"|/grpc/_server\.py wait_for_termination"
)
_WAITS = re.compile(
    r"/(threading|multiprocessing/(process|popen_fork)|subprocess|programs/endings)\.py _?\w*(wait|join|poll)"
)
_SERVING_S, _WAITING_S = 2, 10  # at rest. A main thread that only waits for others might wait for slow work


class Listening:
    """Looks at a silent program now and then."""

    def __init__(self, process: signals.Process, stack: Callable[[], str]) -> None:
        self._process, self._stack = process, stack
        self._rest, self._due_s = Rest(), time.monotonic() + _LOOK_S
        self.ports: set[int] = set()

    def is_server(self) -> bool:
        """Return whether it listens, has no connection, does nothing, and its main thread has nothing left to do."""
        if (now_s := time.monotonic()) < self._due_s:
            return False
        self._due_s = now_s + _LOOK_S
        family = Family([self._process.pid, *(each.pid for each in signals.descendants(self._process))])
        if (rested_s := self._rest.length_s(family, now_s)) < _SERVING_S:
            return False
        self.ports = family.ports()
        if not self.ports or family.ports(are_connected=True) & self.ports:
            return False
        frames = _FRAME.findall(self._stack())
        if any(_SERVES.search(f"{file} {function}") for file, _, function in frames[:6]):
            return True
        file, line, function = frames[0] if frames else ("", 0, "")
        is_loading = any("/torch/" in each[0] for each in frames)
        waits = _WAITS.search(f"{file} {function}") and not any("/queue" in each[0] for each in frames)
        return _sleeps_for_ever(file, int(line)) or (rested_s >= _WAITING_S and bool(waits) and not is_loading)

    def advice(self) -> str:
        port = min(self.ports)
        return (
            f"it listens on port {port} and waits for requests. Add a command that sends some, "
            f"as in --load 'curl -sf http://127.0.0.1:{port}/' or --load 'python client.py'"
        )


def _sleeps_for_ever(file: str, line: int) -> bool:
    """Return whether a line is all that an endless loop does."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        loops = (each for each in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(each, ast.While))
        bodies = [each.body for each in loops if isinstance(each.test, ast.Constant) and len(each.body) == 1]
        return any(each.lineno == line and re.match(r"(time\.)?sleep\(", ast.unparse(each)) for (each,) in bodies)
    return False

"""Moves a program's rendezvous to a free port, since two copies of it are alive at once and would both take 29500."""

from __future__ import annotations

import contextlib
import os
import posix  # its functions are not redirected
import socket
from typing import Any

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import patches

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def move_stores() -> None:
    patches.replace("torch:distributed.TCPStore.__init__", _moving, needed_by=(), optional=True)


def _moving(real: Any) -> Any:
    def __init__(store: Any, host_name: str, port: int, *arguments: Any, **options: Any) -> None:
        is_local = host_name in _THIS_MACHINE or host_name.partition(".")[0] == socket.gethostname().partition(".")[0]
        if port and is_local and options.get("master_listen_fd") is None:
            port = _settled(port, free_port())
            _settled(port, port)  # a store tells its true port to whoever asks, who passes it on
        real(store, host_name, port, *arguments, **options)
        _settled(store.port, store.port)

    return __init__


def _settled(port: int, proposed: int) -> int:
    """Return the port that stands for one in all of the program's processes. The first to ask decides."""
    path = os.path.join(os.environ[SCRATCH], f"port-{port}")
    with contextlib.suppress(FileExistsError):
        posix.symlink(str(proposed), path)
    return int(posix.readlink(path))

import os
import socket
import sys

import pytest

from torchmatrix import signals
from torchmatrix.worker.network import listeners


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_server_that_accepts_and_stops_listening_during_the_search_is_still_the_programs(monkeypatch):
    read, accepted = listeners._sockets, []

    def read_and_then_accept(destination):
        inodes = read(destination)
        if not accepted:
            accepted.append(server.accept()[0])
            server.close()
        return inodes

    monkeypatch.setattr(listeners, "_sockets", read_and_then_accept)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        destination = listeners.Destination(listeners.TCP, *server.getsockname())
        owner = listeners.Listeners(signals.identify(os.getpid())).owner(destination)
    accepted[0].close()
    assert owner is listeners.Owner.PROGRAM

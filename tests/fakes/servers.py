"""Servers on loopback that note what they are sent."""

import contextlib
import glob
import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@contextlib.contextmanager
def serving(server):
    server.received = []
    server.handle_error = lambda *_: None  # clients leave in the middle of a request
    if server.address_family != socket.AF_UNIX:
        server.address = f"127.0.0.1:{server.server_address[1]}"
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Pages(BaseHTTPRequestHandler):
    """Keeps connections alive. As a proxy, it opens tunnels to loopback, and answers all else itself."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.server.received.append(f"{self.command} {self.path}")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else b"ok")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def do_CONNECT(self):
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


def web(authority=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    if authority:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return serving(server)


class Bytes(socketserver.BaseRequestHandler):
    def handle(self):
        if data := self.request[0] if isinstance(self.request, tuple) else self.request.recv(100):
            self.server.received.append(data.decode("latin-1"))


def tcp():
    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Bytes))


def udp():
    return serving(socketserver.UDPServer(("127.0.0.1", 0), Bytes))


def unix(path):
    return serving(socketserver.ThreadingUnixStreamServer(str(path), Bytes))


@contextlib.contextmanager
def postgres():
    """A real PostgreSQL, on a port and on a socket in a folder. It lets the user `me` in."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL, from Debian or conda-forge")
    programs, user = (
        os.path.dirname(os.path.realpath(initdb)),
        "nobody" if os.getuid() == 0 else None,
    )  # it refuses root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def call(program, *arguments):
            subprocess.run([f"{programs}/{program}", f"--pgdata={folder}", *arguments], user=user, cwd="/", check=True)

        shutil.chown(folder, user or os.getuid())
        call("initdb", "--username=me", "--auth=trust", "--no-sync")
        call("pg_ctl", "start", f"--log={folder}/log", f"--options=-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield SimpleNamespace(port=port, folder=folder, psql=f"{programs}/psql")
        finally:
            call("pg_ctl", "stop", "--mode=immediate")

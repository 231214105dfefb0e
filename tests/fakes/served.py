"""A server and a load for the tests of --load. Each gets a port of its own."""

import shlex
import socket
import sys
import textwrap

SERVER = """
import json, os, sys, time, uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import torch
SIDE = os.environ.get("SIDE")
{body}

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = json.dumps(respond(int(self.path.rpartition("=")[2]))).encode()
        self.send_response(200)
        self.send_header("X-Request-Id", uuid.uuid4().hex)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass

class Server(ThreadingHTTPServer):
    request_queue_size = 64

server = Server(("127.0.0.1", {port}), Handler)
assert server.server_address[1] == {port}
server.serve_forever()
"""
CLIENT = """
import random, urllib.request
from concurrent.futures import ThreadPoolExecutor

def ask(n):
    print(urllib.request.urlopen(f"http://127.0.0.1:{port}/?n={{n}}").read().decode())

numbers = list(range({requests}))
if {threads} > 1:
    random.shuffle(numbers)
list(ThreadPoolExecutor({threads}).map(ask, numbers))
"""
PYTHON = shlex.quote(sys.executable)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server(command, port, body="def respond(n): return n"):
    """`body` defines respond(n), and begins at line 5."""
    return command.write("server.py", SERVER.format(port=port, body=textwrap.dedent(body).strip()))


def client(command, port, requests=20, threads=1):
    return f"{PYTHON} {command.write('client.py', CLIENT.format(port=port, requests=requests, threads=threads))}"


def served(command, body, **load):
    """The arguments for a server and its load."""
    port = free_port()
    return server(command, port, body), "--load", client(command, port, **load)


def answer(results, question):
    return next(each for each in results["answers"] if each["question"] == question)

"""A program may read, and talk to its own processes. Every server here is on loopback, and started by the test."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from types import SimpleNamespace

import psycopg
import pytest
import trustme

from fakes import servers
from fakes.command import cells
from fakes.unprivileged import LAUNCHER
from torchmatrix.config import load_settings
from torchmatrix.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and seccomp")
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

# Each program ends with an error that holds what it saw, which spares the rounds.
HEAD = """
import json, os, socket, subprocess, sys, torch
at, seen = json.loads(os.environ["TEST_SERVERS"]), {}
def attempt(name, function, *arguments):
    try:
        function(*arguments)
        seen[name] = "sent"
    except Exception as error:
        seen[name] = type(error).__name__
def pair(name):
    return "127.0.0.1", int(at[name].partition(":")[2])
"""
TAIL = """
print("SEEN" + json.dumps(seen))
raise SystemExit("ended")
"""
CLIENTS = """
import asyncio, http.client, ssl, urllib.request, aiohttp, httpx, requests
trust = ssl.create_default_context(cafile=at["authority"])

def of_urllib(url, proxy):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(dict.fromkeys(("http", "https"), proxy) if proxy else {}),
        urllib.request.HTTPSHandler(context=trust),
    )
    return lambda method: opener.open(urllib.request.Request(url, method=method)).read()

def of_http_client(url, proxy):
    scheme, _, host, path = url.split("/", 3)
    first = proxy.split("/")[2] if proxy else host
    link = http.client.HTTPSConnection(first, context=trust) if "s" in scheme else http.client.HTTPConnection(first)
    if proxy:
        link.set_tunnel(host)
    return lambda method: (link.request(method, "/" + path, b"GET / HTTP/1.1\\r\\n"), link.getresponse().read())

def of_requests(url, proxy):
    session, proxies = requests.Session(), {"all": proxy} if proxy else {}
    return lambda method: session.request(method, url, proxies=proxies, verify=at["authority"])

def of_httpx(url, proxy):
    client = httpx.Client(proxy=proxy, verify=trust)
    return lambda method: client.request(method, url)

loop = asyncio.new_event_loop()
def of_async_httpx(url, proxy):
    client = httpx.AsyncClient(proxy=proxy, verify=trust)
    return lambda method: loop.run_until_complete(client.request(method, url))

def of_aiohttp(url, proxy):
    sessions = []
    async def ask(method):
        sessions[:] = sessions or [aiohttp.ClientSession()]
        async with sessions[0].request(method, url, proxy=proxy, ssl=trust) as answer:
            await answer.read()
    return lambda method: loop.run_until_complete(ask(method))

for client in (of_urllib, of_http_client, of_requests, of_httpx, of_async_httpx, of_aiohttp):
    for scheme in ("http", "https"):
        for route, proxy in (("direct", None), ("proxy", "http://" + at["proxy"])):
            name = f"{client.__name__}-{scheme}-{route}"
            ask = client(f"{scheme}://{at[scheme]}/{name}", proxy)
            for method in ("GET", "HEAD", "POST"):
                attempt(f"{method} /{name}", ask, method)
"""
OTHER_PROTOCOLS = """
import ctypes, multiprocessing.connection, struct, urllib.request
libc = ctypes.CDLL(None, use_errno=True)

def natively(kind, name, how):
    sock = socket.socket(socket.AF_UNIX if name == "unix" else socket.AF_INET, kind)
    packed = struct.pack("H", sock.family) + (
        at[name].encode() if name == "unix" else struct.pack("!H4B8x", pair(name)[1], 127, 0, 0, 1)
    )
    if how == "connect":
        result = libc.connect(sock.fileno(), packed, len(packed)) or os.write(sock.fileno(), b"native")  # LINE
    elif how == "sendto":
        result = libc.sendto(sock.fileno(), b"native", 6, 0, packed, len(packed))
    else:
        name, text = ctypes.create_string_buffer(packed), ctypes.create_string_buffer(b"native")
        piece = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(text), 6))
        message = struct.pack("PIPNPNi0P", ctypes.addressof(name), len(packed), ctypes.addressof(piece), 1, 0, 0, 0)
        result = libc.sendmsg(sock.fileno(), message, 0)
    if result < 0:
        raise OSError(ctypes.get_errno(), "")

def in_python(family, kind, address):
    with socket.socket(family, kind) as sock:
        sock.connect(address)
        sock.sendall(b"GET key\\r\\n")

attempt("tcp", in_python, socket.AF_INET, socket.SOCK_STREAM, pair("tcp"))
attempt("udp", in_python, socket.AF_INET, socket.SOCK_DGRAM, pair("udp"))
attempt("unix", in_python, socket.AF_UNIX, socket.SOCK_STREAM, at["unix"])
attempt("sendto", socket.socket(type=socket.SOCK_DGRAM).sendto, b"python", pair("udp"))
attempt("sendmsg", socket.socket(type=socket.SOCK_DGRAM).sendmsg, [b"python"], [], 0, pair("udp"))
attempt("descriptor", lambda: multiprocessing.connection.Client(pair("tcp")).send(1))
post = f"import urllib.request as r; url = 'http://{at['http']}/child'; r.urlopen(url); r.urlopen(url, b'1')"
attempt("child Python", subprocess.check_call, [sys.executable, "-c", post])
if not os.environ.get("TEST_PYTHON_ONLY"):
    attempt("native tcp", natively, socket.SOCK_STREAM, "tcp", "connect")
    attempt("native unix", natively, socket.SOCK_STREAM, "unix", "connect")
    for how in ("connect", "sendto", "sendmsg"):
        attempt(f"native udp {how}", natively, socket.SOCK_DGRAM, "udp", how)
    attempt("curl", lambda: subprocess.check_call(["curl", "-s", "-d1", f"http://{at['http']}/curl"]))  # CURL
"""
OWN_PROCESSES = """
import ctypes, http.server, multiprocessing, threading, urllib.request

class Own(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()

def through_a_manager():
    with multiprocessing.Manager() as manager:
        assert manager.list([1]).pop() == 1

def by_datagram():
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.bind(("", 0))
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"own", ("localhost", own.getsockname()[1]))
    assert own.recv(3) == b"own"

def to_a_server_that_accepts_once():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sock = socket.create_connection(listener.getsockname(), timeout=30)
        accepted = listener.accept()[0]
    sock.sendall(b"own")
    assert accepted.recv(3) == b"own"

server = http.server.HTTPServer(("127.0.0.1", 0), Own)
if not os.fork():
    server.serve_forever()
server.server_close()
url = f"http://localhost:{server.server_port}/"
attempt("post", urllib.request.urlopen, url, b"")
attempt("curl", subprocess.check_call, ["curl", "-sf", "-XPOST", url])
for each in (through_a_manager, by_datagram, to_a_server_that_accepts_once):
    attempt(each.__name__, each)
attempt("name", socket.getaddrinfo, "localhost", "http")
assert {each[4][1] for each in socket.getaddrinfo("localhost", "80")} == {80}
"""


@pytest.fixture
def world(command):
    authority = trustme.CA()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # a socket's path must be short
        authority.cert_pem.write_to_path(f"{folder}/authority.pem")
        kinds = {"http": servers.web(), "https": servers.web(authority), "proxy": servers.web()}
        kinds |= {"tcp": servers.tcp(), "udp": servers.udp(), "unix": servers.unix(f"{folder}/socket")}
        running = {name: stack.enter_context(each) for name, each in kinds.items()}
        running["unix"].address = f"{folder}/socket"
        at = {name: each.address for name, each in running.items()} | {"authority": f"{folder}/authority.pem"}
        command.variables = {name: value for name, value in command.variables.items() if "proxy" not in name.lower()}
        command.variables["TEST_SERVERS"] = json.dumps(at)
        command.variables["PYTHONPATH"] = os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), os.path.dirname(os.path.dirname(pytest.__file__))])
        )
        yield SimpleNamespace(**running, received=lambda: [one for each in running.values() for one in each.received])


def run_once(command, source, *options, spec=None):
    """Returns what the program saw, and the run's warnings."""
    command.write("s.py", HEAD + source + TAIL)
    command("run", "s.py", "--torch", spec or command.spec, "--out", "run", *options, status=3)
    results = command.read("run/results.json")
    log = (command.folder / "run" / cells(results, 0)["s"]["log"]).read_text()
    assert "SEEN{" in log, log
    return json.loads(log.partition("SEEN")[2].splitlines()[0]), results["warnings"]


def line_of(command, mark):
    return next(at for at, text in enumerate((command.folder / "s.py").read_text().splitlines(), 1) if mark in text)


def test_every_client_may_read_and_nothing_else(command, world):
    seen, warnings = run_once(command, CLIENTS)
    assert len(seen) == 72
    assert {name for name, how in seen.items() if how != "sent"} == {name for name in seen if "POST" in name}
    assert {each.partition(" ")[0] for each in world.received()} == {"GET", "HEAD"}
    # Through a proxy too, it is the far end that is named.
    assert {each.rpartition("--allow-network ")[2] for each in warnings} == {
        f"{world.http.address} allows it.",
        f"{world.https.address} allows it.",
    }


def test_an_allowed_host_is_reached_by_every_client_and_no_other_is(command, world):
    seen, _ = run_once(command, CLIENTS, "--allow-network", f"https://{world.https.address}/hook")
    posts = {name: how == "sent" for name, how in seen.items() if "POST" in name}
    assert posts == {name: "-https-" in name for name in posts}
    assert {each for each in world.received() if "POST" in each} == {name for name in posts if posts[name]}


@needs_curl
@pytest.mark.parametrize("launcher", [[], LAUNCHER], ids=["as it is", "as in Docker"])
def test_other_protocols_compiled_code_and_child_programs_are_refused(command, world, launcher):
    command.launcher = launcher
    seen, warnings = run_once(command, OTHER_PROTOCOLS)
    assert set(world.received()) == {"GET /child"}
    assert [seen.pop(name) for name in ("curl", "child Python")] == ["CalledProcessError"] * 2
    assert len(seen) == 11 and set(seen.values()) == {"ConnectionRefusedError"}
    for what, server, mark in (("compiled code", world.tcp, "# LINE"), ("curl", world.http, "# CURL")):
        place = f"to {server.address}, at s.py:{line_of(command, mark)}"
        assert f"Refused a connection by {what} {place}. --allow-network {server.address} allows it." in warnings


@needs_curl
@pytest.mark.parametrize("how", ["flags", "file", "all"])
def test_what_is_allowed_is_sent(command, world, how):
    named = [world.tcp.address.replace("127.0.0.1", "LocalHost"), world.udp.address, world.http.address]
    named = ["all"] if how == "all" else [*named, world.unix.address]
    command.write("torchmatrix.toml", f"allow-network = {json.dumps(named)}" if how == "file" else "")
    flags = [] if how == "file" else [f"--allow-network={each}" for each in named]
    seen, warnings = run_once(command, OTHER_PROTOCOLS, *flags)
    assert set(seen.values()) == {"sent"} and warnings == []
    assert {"native", "python", "POST /curl", "POST /child"} <= set(world.received())


@needs_curl
@pytest.mark.parametrize("launcher", [[], LAUNCHER], ids=["as it is", "as in Docker"])
def test_a_program_reaches_its_own_processes(command, world, launcher, oldest_stub):
    command.launcher = launcher
    del command.variables["PYTHONPATH"]
    seen, warnings = run_once(command, OWN_PROCESSES, spec=oldest_stub)
    assert len(seen) == 6 and set(seen.values()) == {"sent"} and warnings == []


def test_a_kernel_that_cannot_hold_connections_is_named_and_python_is_still_guarded(command, world):
    command.launcher = [*LAUNCHER, "--without-seccomp"]
    command.variables["TEST_PYTHON_ONLY"] = "1"
    seen, warnings = run_once(command, OTHER_PROTOCOLS, "--in-place")
    assert "sent" not in seen.values() and set(world.received()) == {"GET /child"}
    assert any("cannot refuse the connections of compiled code" in each for each in warnings)


DATABASE = """
import psycopg
def insert(host):
    with psycopg.connect(host=host) as database:  # LINE
        database.execute("insert into runs values (%s)", [host])
attempt("port", insert, "localhost")
attempt("socket", insert, os.environ["TEST_SOCKETS"])
attempt("psql", subprocess.check_call, [os.environ["PSQL"], "-h127.0.0.1", "-c", "insert into runs values ('psql')"])
"""


@pytest.mark.slow
def test_a_database_gets_no_row_until_it_is_allowed(command, world):
    with servers.postgres() as server:
        login = {"PGPORT": str(server.port), "PGUSER": "me", "PGDATABASE": "postgres"}
        command.variables |= login | {"TEST_SOCKETS": server.folder, "PSQL": server.psql}
        with psycopg.connect(f"postgresql://me@127.0.0.1:{server.port}/postgres", autocommit=True) as database:
            database.execute("create table runs (way text)")
            seen, warnings = run_once(command, DATABASE)
            assert seen == {"port": "OperationalError", "socket": "OperationalError", "psql": "CalledProcessError"}
            assert database.execute("select * from runs").fetchall() == []
            assert f"compiled code to 127.0.0.1:{server.port}, at s.py:{line_of(command, '# LINE')}." in warnings[0]
            shutil.rmtree(command.folder / "run")
            advised = [word for each in warnings for word in each.split()[-4:-2]]
            assert run_once(command, DATABASE, *advised) == (dict.fromkeys(seen, "sent"), [])
            assert set(database.execute("select * from runs")) == {("localhost",), (server.folder,), ("psql",)}


POST = "__import__('urllib.request').request.urlopen('http://{}/post', b'1')"
TARGETS = {
    "program": (["s.py"], "import torch\n{}\n"),
    "case": (["s.py::posts"], "def posts(bench):\n    return lambda: {}\n"),
    "import of a case file": (["s.py"], "from torchmatrix import case\n{}\n@case\ndef idle(bench):\n    return int\n"),
    "test": (["test_s.py"], "def test_posts(benchmark):\n    benchmark(lambda: {})\n"),
    "asv suite": (["suite/s.py"], "def time_posts():\n    {}\n"),
    "statement": (["-c"], "{}"),
    "program that crashes": (["s.py"], "import os, torch\ntry: {}\nfinally: os.abort()\n"),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_a_failure_names_the_host_the_line_and_the_option(command, world, kind):
    target, source = TARGETS[kind][0], TARGETS[kind][1].format(POST.format(world.http.address))
    file = target[0].partition(":")[0]
    if kind != "statement":
        command.write(file, source)
    if kind == "asv suite":
        command.write("suite/__init__.py", "")
        target, file = [command.write("asv.conf.json", '{"benchmark_dir": "suite"}')], "s.py"
    output = command._complete("run", *target, *[source] * (kind == "statement"), "--torch", command.spec)[1]
    place = "<statement>:1" if kind == "statement" else f"{file}:2"
    said = f"Refused a POST to {world.http.address}, at {place}. --allow-network {world.http.address} allows it."
    assert said in " ".join(output.split()) and world.received() == []


@pytest.mark.parametrize(
    "job", ["list", "audit", *(pytest.param(job, marks=pytest.mark.slow) for job in ("explain", "bisect"))]
)
def test_every_command_that_runs_code_takes_the_option(command, world, job):
    post = POST.format(world.http.address)
    command.write("test_s.py", f"{post}\nraise ValueError\ndef test_idle(benchmark):\n    benchmark(int)\n")
    command.write("s.py", f"import time, torch\n{post}\nraise ValueError(time.time() - time.time())\n")
    two = ["--good", command.spec, "--bad", shutil.copytree(command.spec, command.folder / "other", symlinks=True)]
    words = [job, "s.py" if job == "audit" else "test_s.py"]
    words += {"bisect": two, "explain": ["--torch", f"{two[1]},{two[3]}"]}.get(job, ["--torch", command.spec])
    output = command._complete(*words)[1]
    assert f"--allow-network {world.http.address}" in " ".join(output.split()) and world.received() == []
    command._complete(*words, "--allow-network", world.http.address)
    assert set(world.received()) == {"POST /post"}


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (" DB.Internal.:5432 , cache", ("db.internal:5432", "cache")),
        ("https://me:word@hooks.example/T0/secret", ("hooks.example:443",)),
        (["::1", "[::1]:80", "ALL", "/run/my db"], ("::1", "[::1]:80", "all", "/run/my db")),
    ],
)
def test_hosts_are_read_as_people_type_them(typed, read):
    assert load_settings({"allow-network": typed}).allow_network == read


@pytest.mark.parametrize("typed", ["", "db:port", "db:70000", "db:0", ":80", "5432", "*.example", "10.0.0.0/8", True])
def test_what_is_no_host_is_refused(typed):
    with pytest.raises(InputError, match="allow-network"):
        load_settings({"allow-network": typed})

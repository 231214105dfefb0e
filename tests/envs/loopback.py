"""A package index on loopback that serves tiny stand-ins for torch, and fails on request."""

import base64
import hashlib
import html
import io
import json
import random
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

JSON_PAGE = "application/vnd.pypi.simple.v1+json"
TORCH = """
__version__ = {version!r}

class Tensor:
    def __matmul__(self, other):
        return self

    def sum(self):
        return 8

def ones(*shape):
    return Tensor()
"""


@dataclass
class File:
    project: str
    name: str
    data: bytes
    requires_python: str | None = None
    yanked: bool = False


def wheel(project, version, *, tag="py3-none-any", requires=(), source=None, ballast_bytes=0):
    module = project.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {version}"]
    contents = {
        f"{module}/__init__.py": (source or TORCH.format(version=version)).encode(),
        f"{module}/ballast.bin": random.Random(version).randbytes(ballast_bytes),
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires), ""]).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
    }
    rows = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,", ""]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return File(project, f"{module}-{version}-{tag}.whl", packed.getvalue())


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Index(ThreadingHTTPServer):
    """`/simple` is an ordinary index; `/whl/cpu` and the like are laid out as PyTorch's."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, list[File]] = {}
        self.requests: list[str] = []
        self.speaks_json = True
        self.login: str | None = None
        self.absent: dict[str, int] = {}  # how paths begin: the status in place of 404
        self.failing = ""  # requests whose path holds this get HTTP 500
        self.stalling = ""  # these get no answer until `resumed` is set
        self.stalled = threading.Event()
        self.resumed = threading.Event()

    def add(self, project, version, *, under="simple", requires_python=None, yanked=False, **contents):
        file = wheel(project, version, **contents)
        file.requires_python, file.yanked = requires_python, yanked
        self.files.setdefault(under, []).append(file)

    def add_torch(self, *versions, **options):
        for version in versions:
            self.add("torch", version, **options)

    def handle_error(self, request, client_address):
        """Clients are killed on purpose here, so a broken connection is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Index

    def do_GET(self):
        index, path = self.server, unquote(self.path)
        index.requests.append(path)
        if index.stalling and index.stalling in path:
            index.stalled.set()
            index.resumed.wait()
        if index.login and self.headers["Authorization"] != f"Basic {base64.b64encode(index.login.encode()).decode()}":
            return self._send(401)
        if index.failing and index.failing in path:
            return self._send(500)
        under, _, last = path.strip("/").rpartition("/")
        files = index.files.get(under, [])
        if file := next((file for file in files if file.name == last), None):
            return self._send(200, file.data, "application/octet-stream")
        listed = [file for file in files if file.project == last]
        if not listed:
            return self._send(next((status for start, status in index.absent.items() if path.startswith(start)), 404))
        if index.speaks_json and JSON_PAGE in self.headers.get("Accept", ""):
            return self._send(200, _json_page(last, listed), JSON_PAGE)
        return self._send(200, _html_page(listed), "text/html")

    do_HEAD = do_GET

    def _send(self, status, body=b"", kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        """`requests` is the log."""


def _json_page(project, files):
    listed = [
        {
            "filename": file.name,
            "url": f"../{quote(file.name)}",
            "hashes": {"sha256": hashlib.sha256(file.data).hexdigest()},
            "requires-python": file.requires_python,
            "size": len(file.data),
            "yanked": file.yanked,
        }
        for file in files
    ]
    return json.dumps({"meta": {"api-version": "1.1"}, "name": project, "files": listed, "versions": []}).encode()


def _html_page(files):
    links = []
    for file in files:
        python = f' data-requires-python="{html.escape(file.requires_python)}"' if file.requires_python else ""
        yanked = ' data-yanked=""' if file.yanked else ""
        links.append(f'<a href="../{quote(file.name)}"{python}{yanked}>{file.name}</a><br/>')
    return f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>".encode()

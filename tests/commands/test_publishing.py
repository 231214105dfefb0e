"""The real wandb and huggingface_hub, against a server on loopback that notes what it is sent."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fakes.command import cells

PUBLISHES = """
    import multiprocessing, os, torch
    os.environ["WANDB_MODE"] = "online"

    def track():
        import wandb
        wandb.login(key="0" * 40)
        run = wandb.init(project="mine", mode="online", settings=wandb.Settings(mode="online", init_timeout=5))
        run.log({"loss": 1.0})
        run.finish()

    def push():
        from huggingface_hub import HfApi, ModelCard, create_repo, hf_hub_download
        assert open(hf_hub_download("team/base", "config.json")).read() == "{}"
        repository = create_repo("team/model", token="none").repo_id
        open("weights", "w").write("200 steps")
        assert HfApi().upload_folder(repo_id=repository, folder_path=".", run_as_future=True).result().commit_url
        ModelCard("---\\nlicense: mit\\n---\\nA model.").push_to_hub(repository)

    if __name__ == "__main__":
        push()
        child = multiprocessing.get_context("spawn").Process(target=track)
        child.start()
        child.join()
        raise SystemExit("went through" if child.exitcode == 0 else "the tracker failed")
"""
ABOUT = {"id": "team/base", "sha": "1" * 40}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append(f"{self.command} {self.path}")
        body = {"url": f"{self.server.address}/team/model"} if self.path == "/api/repos/create" else {}
        if self.path.startswith("/api/models/team/base"):
            file = {
                "type": "file",
                "path": "model.safetensors",
                "rfilename": "model.safetensors",
                "size": 2,
                "oid": "2",
            }
            body = [file] if "/tree/" in self.path or "/paths-info/" in self.path else ABOUT | {"siblings": [file]}
        data = json.dumps(body).encode()
        headers = {"Content-Length": len(data), "ETag": '"1"', "X-Repo-Commit": "1" * 40}
        if is_large := self.path.endswith(".safetensors"):  # the Hub offers such a file through Xet, or by a redirect
            headers |= {"X-Linked-Etag": f'"{"2" * 64}"', "X-Linked-Size": 2, "X-Xet-Hash": "3" * 64}
            headers["X-Xet-Refresh-Route"] = f"{self.server.address}/api/xet-read-token"
            headers["Location"] = f"http://localhost:{self.server.server_port}/stored"
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(302 if is_large else 200)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(command, tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        command.variables |= dict.fromkeys(("HF_ENDPOINT", "WANDB_BASE_URL"), server.address)
        command.variables |= {"HF_HOME": str(tmp_path_factory.mktemp("hf")), "NO_PROXY": "127.0.0.1,localhost"}
        command.variables |= {"WANDB_ERROR_REPORTING": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}
        command.variables["PYTHONPATH"] = os.path.dirname(os.path.dirname(pytest.__file__))
        yield server
        server.shutdown()


def run_once(command, source, *options):
    """The program ends with an error, which spares the rounds."""
    command("run", command.write("s.py", source), "--torch", command.spec, "--out", "run", *options, status=3)
    return command.read("run/results.json")


def test_nothing_is_published_and_downloads_work(command, server):
    results = run_once(command, PUBLISHES)
    assert "went through" in cells(results, 0)["s"]["message"]
    assert "GET /team/base/resolve/main/config.json" in server.requests
    assert [each for each in server.requests if not each.startswith(("GET", "HEAD"))] == []
    said = " ".join(results["warnings"])
    assert "wandb" in said and "Hugging Face Hub" in said and "--allow-publishing" in said


def test_a_whole_model_is_downloaded_by_default(command, server):
    source = """
        import pathlib, huggingface_hub as hub, torch
        assert hub.get_paths_info("team/base", ["model.safetensors"])[0].size == 2
        raise SystemExit("got " + pathlib.Path(hub.snapshot_download("team/base"), "model.safetensors").read_text())
    """
    command.variables["HF_HUB_DISABLE_XET"] = "0"
    results = run_once(command, source)
    assert (cells(results, 0)["s"]["message"], results["warnings"]) == ("got {}", [])
    assert "GET /stored" in server.requests


def test_an_option_allows_it(command, server):
    source = """
        import os, huggingface_hub, torch, wandb
        huggingface_hub.create_repo("team/model", token="none")
        try:
            wandb.login(key="0" * 40, verify=True)
        finally:
            raise SystemExit("ended")
    """
    assert run_once(command, source, "--allow-publishing")["warnings"] == []
    assert {"POST /api/repos/create", "POST /graphql"} <= set(server.requests)

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from fakes.command import parts
from fakes.served import PYTHON, answer, client, free_port, served, server

slow = pytest.mark.slow
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")
NOISY = """
def respond(n):
    began = time.perf_counter()
    time.sleep(0.004 if SIDE == "b" else 0.001)
    took = round(1000 * (time.perf_counter() - began))
    score = (n + 0.123456) * (%s if SIDE == "b" and n == 7 else 1)
    return {"id": uuid.uuid4().hex, "at": time.time_ns(), "took_ms": took, "score": score, "name": "Lovelace"[::-1]}
"""


def failures(command, *arguments):
    results = command.run(*arguments, "--only", "failure", status=3)
    return [cell["message"] for cell in results["cells"]]


def stored(command):
    return "".join(path.read_text("latin-1") for path in (command.folder / "run").rglob("*") if path.is_file())


def test_a_changed_response_is_found_among_ids_and_times_in_any_order_and_is_not_stored(command):
    results = command.run(*served(command, NOISY % 1.05, threads=4), "--only", "result")
    (found,) = results["divergences"]
    assert answer(results, "result")["status"] == "changed"
    assert (found["parameter"], found["error"]) == ("score", pytest.approx(0.05 / 1.05))
    assert "ecalevoL" not in stored(command) and "7.123456" not in stored(command)
    assert not command.survivors()


@slow
def test_ids_and_times_are_no_change_and_are_named(command):
    found = answer(command.run(*served(command, NOISY % 1.0000001, threads=4), "--only", "result"), "result")
    assert (found["status"], found["evidence"]["steps"]) == ("same", 20)
    assert "`id`" in found["summary"] and "`took_ms`" in found["summary"]


def test_the_columns_take_turns_on_one_port_and_give_p50_and_p99(command):
    body = "def respond(n): return time.sleep(0.06 if SIDE == 'b' else 0.005)"
    arguments = command.arguments(*served(command, body, requests=6), "--only", "time")
    results = command.until(lambda found: parts(found).get("p50", {}).get("rounds"), *arguments, budget_s=4)
    assert parts(results)["p50"]["ratio"] > 1 and parts(results)["p99"]["ratio"] > 1
    assert parts(results)["total"]["aside"] and results["cases"][0]["paired"]


@slow
def test_rare_slow_requests_show_in_p99_and_not_in_p50(command):
    body = "def respond(n): return time.sleep(0.3 if SIDE == 'b' and n % 25 == 24 else 0.01)"
    results = command.run(*served(command, body, requests=120), "--only", "time")
    assert parts(results)["p99"]["verdict"] == "slower" and parts(results)["p50"]["verdict"] != "slower"
    assert answer(results, "time")["is_worse"] and results["cases"][0]["paired"]


def test_an_error_in_a_handler_fails_at_its_line_and_request(command):
    body = """
    def respond(n):
        if SIDE == "b" and n == 5:
            raise ValueError("no such kernel")
    """
    results = command.run(*served(command, body), "--only", "failure", status=3)
    cell = results["cells"][1]
    assert answer(results, "failure")["status"] == "changed"
    assert (cell["file"], cell["line"], cell["step"]) == ("server.py", 7, 5)
    assert "ValueError: no such kernel" in cell["message"]


@slow
def test_a_server_that_dies_under_the_load_says_how(command):
    body = "def respond(n): return SIDE == 'b' and n == 5 and os.abort()"
    results = command.run(*served(command, body), "--only", "failure", status=3)
    assert "the server was killed by SIGABRT under the load" in results["cells"][1]["message"]
    assert not command.survivors()


@slow
def test_an_error_in_the_thread_that_serves_the_model_is_named(command):
    body = """
    def work(): return SIDE == "b" and 1 / 0 or done.set()
    import threading
    done = threading.Event()
    def respond(n): return threading.Thread(target=work).start() or done.wait()
    """
    results = command.run(*served(command, body), "--only", "failure", "--timeout", "60", status=3)
    assert results["cells"][1]["line"] == 5 and "ZeroDivisionError" in results["cells"][1]["message"]


@slow
def test_responses_without_a_number_or_a_model_earn_no_same(command):
    results = command.run(*served(command, "def respond(n): return 'ok'"), "--only", "result", status=3)
    assert answer(results, "result")["status"] == "unchecked"


def test_a_port_that_is_taken_is_named_and_gets_no_request(command):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        messages = failures(command, server(command, port), "--load", client(command, port))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert all(f"port {port} is taken by another program" in each for each in messages)


@slow
@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("print(1)", "the server ended before it listened"),
        ("import time\nprint('waits', flush=True)\ntime.sleep(999)", 'Its last line is "waits"'),
    ],
)
def test_a_server_that_never_listens(command, program, said):
    messages = failures(command, command.write("server.py", program), "--load", "true", "--timeout", "6")
    assert all(said in each for each in messages)


@slow
@pytest.mark.parametrize(
    ("load", "said"),
    [
        ("{client} && echo 'too many errors' >&2 && exit 4", "the load exited with status 4: too many errors"),
        ("no-such-tool", "not found. The server listens on port {port}"),
        ("true", "the load ended without a request. The server listens on port {port}"),
    ],
)
def test_a_load_that_fails(command, load, said):
    port = free_port()
    messages = failures(command, server(command, port), "--load", load.format(client=client(command, port)))
    assert all(said.format(port=port) in each for each in messages)


@slow
@needs_curl
def test_curl_from_the_configuration_writes_no_file_and_leaves_no_token(command):
    port = free_port()
    logins = "-H 'Authorization: Bearer sesame-one' -H 'X-API-Key: sesame-two' -u me:sesame-three"
    load = f"curl -sf -o got.txt {logins} http://localhost:{port}/?n=[1-30]"
    command.write("torchmatrix.toml", f'load = "{load}"')
    found = answer(command.run(server(command, port), "--only", "result"), "result")
    assert (found["status"], found["evidence"]["steps"]) == ("same", 30)
    assert not (command.folder / "got.txt").exists() and "sesame" not in stored(command)


@slow
def test_a_load_without_an_end_is_stopped_after_as_many_requests_in_both(command):
    port = free_port()
    load = f"while true; do {client(command, port, requests=7)}; done"
    results = command.run(server(command, port), "--load", load, "--steps", "10", "--only", "failure,result")
    assert answer(results, "result")["evidence"]["steps"] == answer(results, "failure")["evidence"]["steps"] == 10
    assert not command.survivors()


@slow
def test_the_load_waits_for_a_port_that_opens_after_another(command):
    body = f"""
    metrics = __import__("socket").create_server(("127.0.0.1", {free_port()}))
    time.sleep(2)
    def respond(n): return n
    """
    assert answer(command.run(*served(command, body), "--only", "failure"), "failure")["status"] == "same"


@slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_leak_and_a_warning_in_a_worker_are_found(command, start):
    port = free_port()
    program = f"""
    import multiprocessing, os, socket, warnings
    kept = []

    def work(listener):
        while True:
            with listener.accept()[0] as connection:
                connection.recv(9999)
                if os.environ["SIDE"] == "b":
                    warnings.warn("this will be removed", FutureWarning)
                    kept.append(bytearray(b"x") * 1_000_000)
                connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n1")

    if __name__ == "__main__":
        listener = socket.create_server(("127.0.0.1", {port}))
        multiprocessing.get_context("{start}").Process(target=work, args=[listener]).start()
    """
    load = client(command, port, requests=200)
    results = command.run(command.write("server.py", program), "--load", load, "--only", "failure,memory")
    growth = next(each for each in results["memory"] if each["kind"] == "growth")
    assert (growth["verdict"], growth["column_bytes"]) == ("more", pytest.approx(1e6, rel=0.2))
    assert [each["line"] for each in results["new_warnings"]] == [9]


@slow
def test_a_load_with_other_requests_in_each_run_earns_no_same(command):
    port = free_port()
    command.write(
        "once.py", f"import os, urllib.request as r\nr.urlopen(f'http://127.0.0.1:{port}/?n={{os.getpid()}}')"
    )
    load = f"{PYTHON} once.py"
    found = answer(command.run(server(command, port), "--load", load, "--only", "result", status=3), "result")
    assert found["status"] == "unchecked" and "other requests in each run" in found["summary"]


@slow
@needs_curl
@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl")
def test_responses_over_tls_are_said_not_to_be_compared(command):
    made = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(made.split(), cwd=command.folder, check=True, capture_output=True)
    path = Path(command.folder, server(command, port := free_port(), "def respond(n): return SIDE"))
    secured = """import ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()"""
    path.write_text(path.read_text().replace("server.serve_forever()", secured))
    load = f"curl -sk https://127.0.0.1:{port}/?n=[1-3]; true"
    arguments = command.arguments(path.name, "--load", load, "--only", "result,time")
    results = command.until(lambda found: parts(found).get("total", {}).get("rounds"), *arguments, budget_s=8)
    assert answer(results, "result")["status"] == "unchecked" and "TLS" in answer(results, "result")["summary"]
    assert "p50" not in parts(results) and not parts(results)["total"]["aside"]


def test_a_server_without_a_load_is_told_what_to_add(command):
    messages = failures(command, server(command, port := free_port()), "--timeout", "60")
    assert all(f"listens on port {port}" in each and "--load" in each for each in messages)


@slow
@pytest.mark.parametrize("ending", ["while True:\n    time.sleep(1)", ""])
def test_so_is_one_that_serves_in_a_thread(command, ending):
    path = Path(command.folder, server(command, free_port()))
    threaded = f"import threading\nthreading.Thread(target=server.serve_forever).start()\n{ending}"
    path.write_text(path.read_text().replace("server.serve_forever()", threaded))
    assert all("--load" in each for each in failures(command, path.name, "--timeout", "60"))


@slow
def test_a_program_with_a_port_for_metrics_is_no_server(command):
    path = Path(command.folder, server(command, free_port()))
    waiting = "import threading\nthreading.Thread(target=server.serve_forever, daemon=True).start()\ntime.sleep(12)"
    path.write_text(path.read_text().replace("server.serve_forever()", waiting))
    assert answer(command.run(path.name, "--only", "failure"), "failure")["status"] == "same"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["-c", "1", "--load", "true"], "--load is for scripts"),
        (["server.py", "--load", " "], "the command is empty"),
        (["server.py", "--load", "true", "--nproc", "2"], "--nproc does not go with --load"),
    ],
)
def test_bad_input(command, arguments, said):
    server(command, 1)
    assert said in command(*command.arguments(*arguments), status=2)


@slow
def test_explain_follows_p99_where_only_that_changed(command):
    body = "def respond(n): return time.sleep(0.5 if SIDE == 'b' and n == 6 else 0.02)"
    arguments = command.arguments(*served(command, body, requests=9), "--only", "time", "--no-experiments")
    command("explain", *arguments[1:])
    explained = command.read("run/explain.json")
    assert explained["verdict"] == "slower" and "p99" in explained["answer"] and not explained["reproducer"]


@slow
def test_bisect_follows_p99_where_only_that_changed(command, tmp_path):
    columns = []
    for version in ("2.0.0", "2.1.0", "2.2.0"):
        columns.append(f'[columns."v{version}"]\ntorch = "{command.spec}"\nenv = {{ STUB_VERSION = "{version}" }}')
    command.write("torchmatrix.toml", "\n".join(columns))
    body = "def respond(n): return time.sleep(0.5 if torch.__version__ == '2.2.0' and n == 6 else 0.02)"
    ends = ("--good", "v2.0.0", "--bad", "v2.2.0", "--among", "v2.1.0", "--threshold", "40", "--no-explain")
    command("bisect", *served(command, body, requests=9), *ends, "--out", "run")
    (found,) = command.read("run/bisect.json")["cases"]
    assert (found["part"], [step["bad"] for step in found["steps"]]) == ("p99", ["v2.2.0"])

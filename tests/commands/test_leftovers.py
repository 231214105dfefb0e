"""A program's shared memory is removed with it, and nobody else's is."""

import os
import uuid
from pathlib import Path

import pytest

from fakes.command import cells, wait_for
from fakes.routes import take

pytestmark = pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs /dev/shm")
SHARES = """
    import ctypes, multiprocessing, os, time, torch
    from multiprocessing.shared_memory import SharedMemory
    mark = os.environ["MARK"]

    def make():
        SharedMemory(f"{mark}-{os.getpid()}", create=True, size=1000).close()
        os.close(ctypes.CDLL(None).open(f"/dev/shm/torch_{os.getpid()}_{mark}".encode(), os.O_CREAT, 0o600))

    if __name__ == "__main__":
        multiprocessing.current_process()._config["semprefix"] = f"/{mark}"
        lock = multiprocessing.get_context("spawn").Lock()
        for method in ("fork", "spawn"):
            child = multiprocessing.get_context(method).Process(target=make)
            child.start()
            child.join()
        make()
        while not os.path.exists(f"/dev/shm/{mark}-foreign"):
            time.sleep(0.02)
        attached = SharedMemory(f"{mark}-foreign")
        time.sleep(float(os.environ["STAY_S"]))
        raise SystemExit("ended")
"""


@pytest.fixture
def marked(command):
    mark = command.variables["MARK"] = uuid.uuid4().hex[:12]
    yield lambda: {path.name for path in Path("/dev/shm").glob(f"*{mark}*")}
    for path in Path("/dev/shm").glob(f"*{mark}*"):
        path.unlink()


@pytest.mark.parametrize(("route", "is_killed"), [("mounts", True), ("mirror", False)])
def test_only_what_the_program_made_is_removed(command, marked, route, is_killed):
    mark, command.variables["STAY_S"] = command.variables["MARK"], str(60 * is_killed)
    foreign = [f"torch_{os.getpid()}_{mark}", f"{mark}-foreign"]
    script = take(command, route).write("s.py", SHARES)
    with command.start("run", script, "--torch", command.spec, "--out", "run") as process:
        wait_for(lambda: len(marked()) == 7)
        for name in foreign:
            Path("/dev/shm", "draft-" + mark).write_text("theirs")
            Path("/dev/shm", "draft-" + mark).rename(Path("/dev/shm", name))
        if is_killed:
            process.kill()
        process.communicate()
    assert is_killed or cells(command.read("run/results.json"), 0)["s"]["message"] == "ended"
    assert command.survivors() == []
    assert marked() == set(foreign)

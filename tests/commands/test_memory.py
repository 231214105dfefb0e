"""Leaks outside glibc's heap, and peaks that libraries must not move, on a simulated torch."""

import re

import pytest

from fakes.command import answers

ONLY = ("--only", "memory", "--fail-on", "memory")
TRAINS = """
    import ctypes, mmap, multiprocessing, os, sys, torch
    from multiprocessing import shared_memory
    b, kept, size = os.environ["SIDE"] == "b", [], 1 << 20

    def filled(pages):
        pages[:] = bytes(size)
        return pages

    def serve(pipe):
        while True:
            kept.append(os.urandom(pipe.recv()))
            pipe.send(None)

    {before}
    optimizer = torch.optim.SGD()
    for step in range(100):
        {line}
        optimizer.step()
"""
WORKER = (
    "ours, theirs = multiprocessing.Pipe(); multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()"
)
RESERVES = "arena = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)"
LAZY = "libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p; buffer = libc.malloc(100 * size)"


def run(command, before, line, status):
    results = command.run(command.write("p.py", TRAINS.format(before=before, line=line)), *ONLY, status=status)
    return answers(results)["memory"], {each["kind"]: each for each in results["memory"]}


@pytest.mark.parametrize(
    ("before", "line", "where"),
    [
        ("", "b and kept.append(filled(mmap.mmap(-1, size)))", "on the host"),
        ("", "b and kept.append(filled(mmap.mmap(-1, size, mmap.MAP_PRIVATE)))", "on the host"),
        (RESERVES, "arena.write(bytes(b * size))", "on the host"),
        (
            "",
            "b and (made := shared_memory.SharedMemory(None, True, size), filled(made.buf), made.close())",
            "in shared",
        ),
        (WORKER, "ours.send(b * size); ours.recv()", "in its workers"),
    ],
    ids=["shared pages", "private pages", "another allocator", "closed segments", "a worker"],
)
def test_a_leak_outside_the_heap_is_found(command, before, line, where):
    answer, changes = run(command, before, line, status=1)
    assert (changes["growth"]["base_bytes"], changes["growth"]["verdict"]) == (0, "more")
    assert changes["growth"]["column_bytes"] == pytest.approx(1 << 20, rel=0.1)
    assert f"a step {where}" in answer["summary"]


def test_a_buffer_that_is_being_filled_is_no_leak_and_the_floors_are_said(command):
    answer, changes = run(command, LAZY, "ctypes.memset(buffer + step * size, 1, size)", status=0)
    assert changes["growth"]["column_bytes"] == 0 and "but not as a leak would" in answer["summary"]
    assert changes["host"]["floor_bytes"] == pytest.approx(14 << 20, rel=0.1)
    assert re.search(r"Changes under 1\d\.\d MiB on the host and 2\d\.\d KiB a step count as the", answer["summary"])


def test_growth_that_is_only_less_even_in_the_baseline_is_no_new_leak(command):
    _, changes = run(command, "", "kept.append(os.urandom(size * (2 if 25 < step < 35 and not b else 1)))", status=0)
    assert changes["growth"]["verdict"] == "same"


def test_a_library_that_is_imported_after_the_peak_does_not_lower_it(command, tmp_path_factory):
    """As when a teacher's checkpoint is loaded, and making the optimizer then imports more of torch."""
    site = tmp_path_factory.mktemp("own") / "site-packages"
    site.mkdir()
    (site / "large.py").write_text("import os\nheld = b'x' * ((100 << 20) * (os.environ['SIDE'] == 'a'))")
    _, changes = run(command, f"sys.path.append('{site}'); len(b'x' * (120 * size)); import large", "pass", status=0)
    assert changes["host"]["base_bytes"] == pytest.approx(120 << 20, rel=0.1)


def test_a_workers_copies_of_a_librarys_pages_do_not_count(command, tmp_path_factory):
    """A worker copies the pages of the objects that it uses, and releases differ in how many that are."""
    site = tmp_path_factory.mktemp("own") / "site-packages"
    site.mkdir()
    (site / "large.py").write_text("held = bytearray(b'x' * (40 << 20))")
    touches = "[large.held.__setitem__(at, 1) for at in range(0, b * 40 * size, 4096)]"
    imports = f"sys.path.append('{site}'); import large"
    before = f"{imports}; os.register_at_fork(after_in_child=lambda: {touches}); {WORKER}"
    answer, _ = run(command, before, "ours.send(0); ours.recv(); torch.spin(0.004)", status=0)
    assert answer["evidence"] == {"steps": 100, "processes": 2}

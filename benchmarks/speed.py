"""What torchmatrix itself costs."""

import os
import subprocess
import time
from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.running import (
    COMMAND,
    RELEASE,
    TIME_ALONE,
    WORKLOADS,
    Row,
    arguments,
    count,
    environment,
    new_folder,
    outcome,
    plant,
    run,
    run_command,
)
from torchmatrix.analysis.index import Index
from torchmatrix.loading import load_findings
from torchmatrix.store.folder import RunFolder


def start_up(scale: float) -> Iterator[Row]:
    times_s = []
    for _ in range(9):
        began = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
        times_s.append(time.perf_counter() - began)
    yield "torchmatrix --help", f"{median(times_s):.2f} s"
    yield "start to the end of the first round", f"{median(_first_round_s() for _ in range(3)):.1f} s"


def _first_round_s() -> float:
    out = new_folder()
    began = time.perf_counter()
    command = [*COMMAND, *arguments("ten.py", plant(20, 20)), "--out", str(out)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not _has_round(out / "samples.jsonl"):
            time.sleep(0.05)
        taken_s = time.perf_counter() - began
        process.terminate()
    return taken_s


def _has_round(samples: os.PathLike[str]) -> bool:
    if not os.path.exists(samples):
        return False
    with open(samples, "rb") as file:
        return b'{"type":"round"' in file.read()


def answers(scale: float) -> Iterator[Row]:
    """From the command's start to its verdict on a large change."""
    run_command("run", f"{WORKLOADS}/special.py::few_distinct")  # builds the environments
    yield "unique, 1.13.0 against 2.4.0", outcome(run_command("run", f"{WORKLOADS}/special.py::few_distinct"))
    slow = run("special.py::slow", plant(20, 40))
    yield f"a call of {load_findings(slow.path).results.cells[0].seconds:.2f} s, 2x", outcome(slow)


def suite(scale: float) -> Iterator[Row]:
    found = run_command("run")
    leads = [each for each in Index(load_findings(found.path).results).leads.values() if each]
    yield "the default suite: cases decided", f"{count(leads, 'slower', 'faster', 'same')} in {found.wall_s:.0f} s"


def overhead(scale: float) -> Iterator[Row]:
    """Each process first times the call in a bare loop. Lower quartiles leave out the machine's slow spells."""
    ratios = []
    for _ in range(3):
        bare = new_folder() / "bare.txt"
        found = run("special.py::tiny", plant(20, 20), "--writable", str(bare.parent), BARE_LOOP=str(bare.absolute()))
        (rounds,) = RunFolder(found.path).run_log().rounds.values()
        ours_s = [median(sample.parts["total"].seconds) for round_ in rounds for sample in round_.samples.values()]
        ratios.append(quantiles(ours_s)[0] / quantiles(map(float, bare.read_text().split()))[0])
    yield f"a {quantiles(ours_s)[0] * 1e6:.1f} us call against a bare loop", f"{median(ratios) - 1:+.1%}"


def hooks(scale: float) -> Iterator[Row]:
    """What watching adds to a script's own timer, in a release that loads Dynamo and in one that does not."""
    script = WORKLOADS / "timed_call.py"
    found = run_command("run", str(script), "--threads", "1", *TIME_ALONE, "--budget", "25s")
    for release in ("1.13.0", RELEASE):
        with environment(release) as built:
            plain = b"".join(subprocess.check_output([built.python, script]) for _ in range(5)).decode()
        (cell,) = (each for each in load_findings(found.path).results.cells if each.column == release)
        plain_us = 1e6 * median(map(float, plain.split()))
        watched_us = 1e6 * next(part.seconds for part in cell.parts if part.name.startswith("lines"))
        yield f"a script's timer around a {plain_us:.1f} us call in {release}", f"{watched_us - plain_us:+.1f} us"

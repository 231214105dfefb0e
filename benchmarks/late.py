"""Takes public programs through their whole default schedules with their loops cut short, and times that pass.

`timed` is the command itself, with a clock around all that is done for the late code.
"""

import atexit
import contextlib
import json
import os
import random
import runpy
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.public import NEWER, PROGRAMS, Program, prepared
from benchmarks.running import RELEASE, Row, new_folder
from torchmatrix.loading import load_findings
from torchmatrix.measure.asking import Asker
from torchmatrix.model.answers import COUNTED

TO_THE_END = {
    **{name: PROGRAMS[name] for name in ("nanogpt", "word_language_model", "imagenet")},
    "mnist": Program("examples/mnist/main.py", "--no-accel --save-model"),
    "trainer": Program("libraries/trainer_to_the_end.py", packages=PROGRAMS["trainer"].packages),
    "lightning": Program("libraries/fit_to_the_end.py", packages=PROGRAMS["lightning"].packages),
}
_TIMES = "LATE_TIMES"  # names the file for them


def late(folder: Path, names: Sequence[str]) -> Iterator[Row]:
    copy = prepared(folder)
    _write_digits(copy / "examples/data/MNIST/raw")
    for name in names or TO_THE_END:
        (file, args, packages), out = TO_THE_END[name], new_folder().absolute()
        flags = [*(f"--with={each}" for each in packages), *[f"--args={args}"] * bool(args), f"--out={out / 'run'}"]
        words = ["run", Path(file).name, f"--torch={RELEASE},{NEWER}", f"--only={','.join(COUNTED)}", "--threads=1"]
        with (out / "terminal.txt").open("w") as terminal:
            variables = os.environ | {_TIMES: str(out / "times.json")}
            command = [sys.executable, "-c", _starter(), *words, *flags]
            subprocess.run(command, cwd=(copy / file).parent, env=variables, stdout=terminal, stderr=terminal)
        results, times = load_findings(out / "run").results, json.loads((out / "times.json").read_text())
        yield name, str(out)
        for clock, (own_s, all_s) in times.items():
            yield f"  {clock}", f"{own_s:.0f} s on top of {all_s - own_s:.0f} s: {own_s / (all_s - own_s):+.0%}"
        yield from (
            (f"  {each.question}", f"{each.status}: {each.summary}") for each in results.answers if each.is_asked
        )
        for each in results.coverage:
            yield f"  lines in {each.column}", f"{each.lines_run} of {each.lines}"
        for each in results.saved_files:
            yield f"  {each.path} in {each.read_by}", f"{each.status} {each.error}"


def _starter() -> str:
    return f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); import benchmarks.late as it; it.timed()"


def _write_digits(folder: Path) -> None:
    """Write as many images as MNIST has, in its format."""
    folder.mkdir(parents=True)
    draw = random.Random(0)
    for part, count in (("train", 60_000), ("t10k", 10_000)):
        images = struct.pack(">4i", 2051, count, 28, 28) + draw.randbytes(count * 28 * 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2i", 2049, count) + bytes(draw.randrange(10) for _ in range(count))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels)


def _clocks() -> tuple[float, float]:
    """Return the time, and the CPU time of this process and all below it, living or reaped."""
    cpu_s = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            cpu_s += sum(process.cpu_times()[:4])
    return time.monotonic(), cpu_s


def timed() -> None:
    real, began, own_s, most_s = Asker._ask_late, _clocks(), [0.0, 0.0], [0.0, 0.0]

    def ask_late(*arguments: object) -> None:
        before = _clocks()
        real(*arguments)
        after = _clocks()
        own_s[:] = (each + end - start for each, start, end in zip(own_s, before, after, strict=True))
        most_s[:] = (end - start for start, end in zip(began, after, strict=True))

    def write() -> None:
        times = dict(zip(("wall time", "CPU time"), zip(own_s, most_s, strict=True), strict=True))
        Path(os.environ[_TIMES]).write_text(json.dumps(times))

    Asker._ask_late = ask_late
    atexit.register(write)
    runpy.run_module("torchmatrix", run_name="__main__")

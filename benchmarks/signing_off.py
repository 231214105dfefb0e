"""How long all five answers take for public programs against themselves, and how soon the first one shows."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import public
from benchmarks.running import RELEASE, WORKLOADS, Row, environment, outcome, run_command
from torchmatrix.loading import load_findings

_WITHOUT_AN_OPTIMIZER = ("nanogpt-sample", "word_language_model", "generate", "timm")


def against_itself(folder: Path, names: Sequence[str]) -> Iterator[Row]:
    copy = public.prepared(folder)
    for name in names or public.PROGRAMS:
        program = public.PROGRAMS[name]
        words = ("run", Path(program.file).name, "--torch", f"{RELEASE},{RELEASE}", *program.flags)
        found = run_command(*words, folder=(copy / program.file).parent)
        answers = load_findings(found.path).results.answers
        others = [f"{each.question} {each.status}" for each in answers if each.status != "same"]
        yield name, f"{outcome(found)}; a first answer in {found.first_answer_s:.1f} s; {', '.join(others)}"


def first_steps(folder: Path, names: Sequence[str]) -> Iterator[Row]:
    """What the programs take to their first step under plain Python, with their bytecode ready."""
    copy = public.prepared(folder)
    for name in names or public.PROGRAMS:
        file, args, packages = public.PROGRAMS[name]
        with environment(RELEASE, packages) as built:
            end = "call" if name in _WITHOUT_AN_OPTIMIZER else "update"
            command = [built.python, WORKLOADS / "first_step.py", end, Path(file).name, *args.split()]
            variables = {"PYTHONPYCACHEPREFIX": built.bytecode, "TORCHINDUCTOR_CACHE_DIR": str(copy / "inductor")}
            began, quiet = time.perf_counter(), subprocess.DEVNULL
            subprocess.run(command, cwd=(copy / file).parent, env=os.environ | variables, check=True, stdout=quiet)
        yield name, f"{time.perf_counter() - began:.1f} s"

"""Has `fix` and TorchFix mend the same programs, and runs what each leaves under plain Python.

The public programs' folder holds clones of pytorch/examples and locuslab/TCN.
Each runs at a commit of 2022, on made-up data, and without dropout, whose random numbers differ between releases.
"""

import json
import math
import os
import random
import re
import shlex
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy
from scipy.io import savemat

from benchmarks.running import COMMAND, Row, environment, new_folder
from torchmatrix.envs.cache.downloads import uv_program
from torchmatrix.model import units

_OWN = Path(__file__).parents[1] / "tests/data"
_PUBLIC = "1.13.0,2.16.0"
_LIBRARIES = ("matplotlib", "scipy")
_TORCHFIX = ("tool", "run", "--python", "3.11", "torchfix==0.7.0", "--fix", "--select=ALL")
_SEEDED = (
    "import numpy, runpy, sys, torch; torch.manual_seed(0); numpy.random.seed(0); del sys.argv[0];"
    " runpy.run_path(sys.argv[0], run_name='__main__')"
)
_TIMES = re.compile(r"(time:?|ms/batch) +[\d.]+")
_NUMBER = re.compile(r"-?\d+\.?\d*(?:e-?\d+)?|nan|inf")
_TOLERANCE = 1e-3


def _words(folder: Path, python: str) -> None:
    (folder / "made").mkdir()
    draw = random.Random(0)
    for part, lines in (("train", 100), ("valid", 60), ("test", 60)):
        text = "".join(" ".join(f"w{draw.randrange(50)}" for _ in range(20)) + "\n" for _ in range(lines))
        (folder / f"made/{part}.txt").write_text(text)


def _chords(folder: Path, python: str) -> None:
    (folder / "mdata").mkdir()
    pieces = numpy.empty((1, 5), dtype=object)
    for at in range(5):
        pieces[0, at] = (numpy.random.default_rng(at).random((10 + at, 88)) < 0.05).astype("uint8")
    savemat(folder / "mdata/JSB_Chorales.mat", dict.fromkeys(("traindata", "validdata", "testdata"), pieces))


def _waves(folder: Path, python: str) -> None:
    code = "import numpy, torch; torch.save(numpy.sin(numpy.arange(72.0).reshape(6, 12) / 3), 'traindata.pt')"
    subprocess.run([python, "-c", code], cwd=folder, check=True)


def _trained(folder: Path, python: str) -> None:
    """Train on words in a fixed order, so that sampling depends on the model and not on the random numbers."""
    (folder / "made").mkdir()
    for part in ("train", "valid", "test"):
        (folder / f"made/{part}.txt").write_text("w1 w2 w3 w4\n" * 60)
    args = "--data made --emsize 8 --nhid 8 --nlayers 1 --dropout 0 --lr 5 --epochs 6 --bptt 5 --batch_size 4"
    subprocess.run([python, "main.py", *args.split()], cwd=folder, check=True, capture_output=True)


class Program(NamedTuple):
    file: str  # among the tests' data, or in a clone
    releases: str = _PUBLIC
    args: str = ""
    commit: str = ""
    packages: Sequence[str] = ()
    prepare: Callable[[Path, str], None] = lambda folder, python: None
    briefly: Sequence[tuple[str, str]] = ()  # replaced in the source for the plain runs, which would take hours


PROGRAMS = {
    "three_blockers": Program("upgrades/three_blockers.py", "2.4.0,2.11.0"),
    "late_reload": Program("late/late_reload.py", "2.4.0,2.8.0", briefly=[("20_000_001", "201"), ("500_000", "100")]),
    "resume_training": Program("upgrades/resume_training.py", "2.4.0,2.6.0"),
    "plateau_schedule": Program("upgrades/plateau_schedule.py", "2.6.0,2.8.0"),
    "two_tasks": Program("upgrades/two_tasks.py", "1.13.0,2.4.0"),
    "distance_bias": Program("upgrades/distance_bias.py", "1.13.0,2.1.2"),
    "deep_stack": Program("upgrades/deep_stack.py", "2.4.0,2.6.0"),
    "word_language_model": Program(
        "examples/word_language_model/main.py",
        args="--data made --emsize 16 --nhid 16 --epochs 2 --dropout 0 --lr 1",
        commit="244e4eefb199",
        prepare=_words,
    ),
    "word_cnn": Program(
        "TCN/TCN/word_cnn/word_cnn_test.py",
        args="--cuda --data made --emsize 16 --nhid 16 --levels 2 --epochs 2 --dropout 0 --emb_dropout 0 --lr 0.5",
        commit="2f8c2b8",
        prepare=_words,
    ),
    "time_sequence": Program(
        "examples/time_sequence_prediction/train.py", _PUBLIC, "--steps 1", "244e4eefb199", _LIBRARIES, _waves
    ),
    "poly_music": Program(
        "TCN/TCN/poly_music/music_test.py",
        args="--cuda --data JSB --nhid 8 --levels 2 --epochs 2 --dropout 0",
        commit="2f8c2b8",
        packages=_LIBRARIES,
        prepare=_chords,
    ),
    "generate": Program(
        "examples/word_language_model/generate.py",
        args="--data made --words 20 --temperature 0.1 --outf /dev/stdout",
        commit="244e4eefb199",
        prepare=_trained,
    ),
}


def fixing(clones: Path, names: Sequence[str]) -> Iterator[Row]:
    """A result is the same if the program prints what the original does on the old release, within 0.1%."""
    counts, chosen = Counter[tuple[str, str]](), names or list(PROGRAMS)
    for name in chosen:
        program, out = PROGRAMS[name], new_folder().absolute()
        old, new = program.releases.split(",")
        with environment(old, program.packages) as before, environment(new, program.packages) as after:
            folders = {"baseline": _exported(program, clones, out / "baseline")}
            program.prepare(folders["baseline"], before.python)
            for tool in _TOOLS:
                copied = shutil.copytree(out / "baseline", out / tool)
                folders[tool] = copied / folders["baseline"].relative_to(out / "baseline")
            wanted = _plain(program, folders["baseline"], before.python, before.bytecode)
            assert wanted is not None, f"{name} fails on {old}: see {folders['baseline']}"
            yield name, f"{old} to {new}, {out}"
            ran: dict[tuple[bytes, ...], str | None] = {}  # a tool may edit nothing
            for tool, mend in _TOOLS.items():
                said = mend(program, folders[tool], out)
                sources = tuple(each.read_bytes() for each in sorted(folders[tool].rglob("*.py")))
                if sources not in ran:
                    ran[sources] = _plain(program, folders[tool], after.python, after.bytecode)
                printed = ran[sources]
                is_same = printed is not None and _is_same(wanted, printed)
                counts.update([(tool, "run")] * (printed is not None) + [(tool, "same")] * is_same)
                yield f"  {tool}", f"{'fails' if printed is None else 'same' if is_same else 'differs'}{said}"
    for tool in _TOOLS:
        yield tool, f"{counts[tool, 'run']} of {len(chosen)} run, and {counts[tool, 'same']} compute the same"


def _exported(program: Program, clones: Path, to: Path) -> Path:
    """Copy a program's sources, and return the folder in which it runs."""
    to.mkdir()
    if not program.commit:
        return Path(shutil.copy(_OWN / program.file, to)).parent
    clone, _, inside = program.file.partition("/")
    git = ["git", "-C", str(clones / clone)]
    listed = subprocess.check_output([*git, "ls-tree", "-r", "--name-only", program.commit], text=True)
    for name in (each for each in listed.splitlines() if each.endswith(".py")):
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        (to / name).write_bytes(subprocess.check_output([*git, "show", f"{program.commit}:{name}"]))
    return (to / inside).parent


def _torchfix(program: Program, folder: Path, out: Path) -> str:
    done = subprocess.run([uv_program(), *_TORCHFIX, "."], cwd=folder, capture_output=True, text=True, check=True)
    (out / "torchfix.txt").write_text(done.stdout + done.stderr)
    return ""


def _torchmatrix(program: Program, folder: Path, out: Path) -> str:
    flags = [*(f"--with={each}" for each in program.packages), *[f"--args={program.args}"] * bool(program.args)]
    flags += [f"--torch={program.releases}", "--only=result,compile", "--threads=1", f"--out={out / 'run'}"]
    began = time.perf_counter()
    with (out / "terminal.txt").open("w") as terminal:
        subprocess.run([*COMMAND, "fix", Path(program.file).name, *flags], cwd=folder, stdout=terminal, stderr=terminal)
    found = json.loads((out / "run/fix.json").read_text())
    subprocess.run(["patch", "-p1", "-i", out / "run/upgrade.patch"], cwd=folder, check=True, capture_output=True)
    verdict = "verified" if found["verified"] else f"not verified ({found['remaining'][0]['summary']})"
    return f"; {units.count(len(found['edits']), 'edit')} in {time.perf_counter() - began:.0f} s, {verdict}"


_TOOLS: dict[str, Callable[[Program, Path, Path], str]] = {
    "unedited": lambda *_: "",
    "TorchFix": _torchfix,
    "torchmatrix": _torchmatrix,
}


def _plain(program: Program, folder: Path, python: str, bytecode: str) -> str | None:
    """Return what a program prints, or None if it fails."""
    script = folder / Path(program.file).name
    for old, new in program.briefly:
        script.write_text(script.read_text().replace(old, new))
    variables = os.environ | {"PYTHONPATH": "", "OMP_NUM_THREADS": "1", "PYTHONPYCACHEPREFIX": bytecode}
    command = [python, "-c", _SEEDED, script.name, *shlex.split(program.args)]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    (folder / "printed.txt").write_text(done.stdout + done.stderr)
    return None if done.returncode else _TIMES.sub("", done.stdout)


def _is_same(before: str, after: str) -> bool:
    old, new = ([float(each) for each in _NUMBER.findall(text)] for text in (before, after))
    return len(old) == len(new) and all(math.isclose(a, b, rel_tol=_TOLERANCE) for a, b in zip(old, new, strict=True))

"""Makes one torch function at a time wrong in public programs, and counts the faults that the answer on results finds.

`workloads/plant.py` lists the functions, and keeps the plants that change a program's training under plain Python.
"""

import ast
import json
import random
import shutil
import struct
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import public
from benchmarks.running import RELEASE, WORKLOADS, Row, environment, run_command
from torchmatrix.loading import load_findings
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import Results

PLANTS, UNPLANTED, EXPLAINED = 22, 5, 2  # for each program
_PACKAGES = ("torchvision", "tiktoken")
_WORDS = "--data made --emsize 16 --nhid 16 --lr 0.01 --bptt 8 --batch_size 4"
_GPT = "--dataset=made --device=cpu --compile=False --n_layer=1 --n_embd=32 --n_head=2 --block_size=16 --batch_size=4"
_GPT += " --eval_iters=1 --gradient_accumulation_steps=1 --warmup_iters=0"
_PLANTED, _RELEASES = ("--torch", RELEASE, "--vary", "env.PLANT=0,1"), ("--torch", f"{RELEASE},{public.NEWER}")
_RIGHT = ("plants found", "unplanted same", "explained without a remedy")
_MNIST = "--batch-size 8"
_OPTIONS = ("--only", "result", "--threads", "1", "--device", "cpu", "--steps", "5")


class Program(NamedTuple):
    file: str
    args: str
    without: str = ""  # a piece of its source


PROGRAMS = {
    "nanogpt": Program("nanoGPT/train.py", f"{_GPT} --dropout=0.1 --bias=True"),
    "nanogpt-half": Program(
        "nanoGPT/train.py", f"{_GPT} --dtype=bfloat16", "nullcontext() if device_type == 'cpu' else "
    ),
    "adder": Program(
        "minGPT/projects/adder/adder.py", "--data.ndigit=1 --trainer.num_workers=0 --trainer.batch_size=8"
    ),
    "transformer": Program("examples/word_language_model/main.py", f"{_WORDS} --model Transformer --use-optimizer"),
    "lstm": Program("examples/word_language_model/main.py", f"{_WORDS} --use-optimizer"),
    "dcgan": Program("examples/dcgan/main.py", "--dataset fake --batchSize 4 --ngf 4 --ndf 4 --workers 0"),
    "mnist": Program("examples/mnist/main.py", f"{_MNIST} --no-accel"),
    "mnist_rnn": Program("examples/mnist_rnn/main.py", _MNIST),
    "vae": Program("examples/vae/main.py", f"{_MNIST} --no-accel"),
    "forward_forward": Program("examples/mnist_forward_forward/main.py", "--no_accel --train_size 16 --test_size 16"),
}


def mutation(folder: Path, names: Sequence[str], trial: Callable[[Path, Program], Iterator[Row]]) -> Iterator[Row]:
    copy = public.prepared(folder)
    for data in ("examples/data", "examples/mnist_forward_forward/data"):
        _write_digits(copy / data / "MNIST/raw")
    totals: Counter[str] = Counter()
    for name in names or PROGRAMS:
        found = list(trial(copy, PROGRAMS[name]))
        totals += (counts := Counter(outcome for outcome, _ in found))
        yield name, _listed(counts)
        yield from ((f"  {outcome}", said) for outcome, said in found if outcome not in _RIGHT)
    yield "all", _listed(totals)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))


def planted(copy: Path, program: Program) -> Iterator[Row]:
    plants = _plants(copy, program, PLANTS)
    results = _run(copy, program, "run", *plants, *_PLANTED).results
    for answer in (each for each in results.answers if each.question == "result"):
        plant = plants[f"{answer.case}.py"]
        yield f"plants {_outcome(results, answer.case, answer.status, plant)}", f"{plant}: {answer.summary}"


def unplanted(copy: Path, program: Program) -> Iterator[Row]:
    """Run a program on several seeds: against itself, and on two of them against a newer release."""
    seeded = [_copied(copy, program, f"seed_{at}", f"plant.reseed({at})") for at in range(UNPLANTED)]
    for columns, targets in ((_PLANTED, seeded[2:]), (_RELEASES, seeded[:2])):
        answers = _run(copy, program, "run", *targets, *columns).results.answers
        yield from ((f"unplanted {each.status}", each.summary) for each in answers if each.question == "result")


def explained(copy: Path, program: Program) -> Iterator[Row]:
    """No setting undoes a plant, so a remedy that is offered is one that does nothing."""
    for target, plant in _plants(copy, program, EXPLAINED).items():
        found = _run(copy, program, "explain", target, *_PLANTED).explanation
        has_remedy = any(each.workaround for each in found.experiments)
        outcome = "with a remedy" if has_remedy else "without a remedy" if found.experiments else "with none tried"
        yield f"explained {outcome}", f"{plant}: {found.answer}"


def _plants(copy: Path, program: Program, most: int) -> dict[str, dict[str, Any]]:
    """Return the plants, by the copies of the program that have them."""
    folder = (copy / program.file).parent
    with environment(RELEASE, _PACKAGES) as built:
        command = [
            built.python,
            "-Wignore",
            "plant.py",
            str(most),
            _copied(copy, program, "plain", ""),
            *program.args.split(),
        ]
        listed = subprocess.check_output(command, cwd=folder, env={"PYTHONPATH": str(copy / "minGPT")}, text=True)
    return {
        _copied(copy, program, f"planted_{at}", f"plant.plant({each['function']!r}, {each['kind']!r})"): each
        for at, each in enumerate(json.loads(listed.splitlines()[-1]))
    }


def _outcome(results: Results, case: str, status: str, plant: dict[str, Any]) -> str:
    if status != "changed":
        return "passed" if status == "same" else "unchecked"
    first = next(each for each in results.divergences if each.case == case and each.kind != "random")
    # A model that is not the largest has its class before its names. Outside all modules lie the data, loss and update.
    module = first.module and (first.module.partition(")")[2].lstrip(".") if first.module[0] == "(" else first.module)
    is_outside = first.module is None or first.parameter is not None or first.phase in ("input", "output", "file")
    return "found" if module in plant["modules"] or (is_outside and None in plant["modules"]) else "misplaced"


def _run(copy: Path, program: Program, *words: str) -> Findings:
    flags = (*(f"--with={each}" for each in _PACKAGES), f"--args={program.args}", *_OPTIONS)
    folder, path = (copy / program.file).parent, str(copy / "minGPT")
    return load_findings(run_command(*words, *flags, folder=folder, statuses=(0, 3), PYTHONPATH=path).path)


def _copied(copy: Path, program: Program, name: str, call: str) -> str:
    """Write a copy of the program that makes a call before its first statement, and return its name."""
    source = (copy / program.file).read_text().replace(program.without, "")
    statements = (each for each in ast.parse(source).body if not isinstance(each, ast.Expr))
    first = next(each for each in statements if getattr(each, "module", "") != "__future__")
    lines = source.splitlines(keepends=True)
    lines.insert(first.lineno - 1, f"import plant; {call}\n" if call else "\n")
    shutil.copy(WORKLOADS / "plant.py", (copy / program.file).parent)
    (copy / program.file).with_name(f"{name}.py").write_text("".join(lines))
    return f"{name}.py"


def _write_digits(folder: Path) -> None:
    """Write noise in MNIST's format."""
    folder.mkdir(parents=True)
    draw = random.Random(0)
    for part, count in (("train", 4000), ("t10k", 16)):
        (folder / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, count, 28, 28) + draw.randbytes(count * 784)
        )
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, count) + bytes(draw.choices(range(10), k=count))
        )

"""Signs off an upgrade for public programs, and runs each against itself.

The programs' folder holds clones of karpathy/nanoGPT, karpathy/minGPT, pytorch/examples and
huggingface/pytorch-image-models. They run in a copy, on made-up data.
"""

import pickle
import random
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy

from benchmarks.running import RELEASE, WORKLOADS, Row, environment, new_folder, run_command
from torchmatrix.loading import load_findings

NEWER = "2.8.0"
_A_CELL_FAILED = 3  # which is an answer here
_CLONES = ("nanoGPT", "minGPT", "examples", "pytorch-image-models")
_FOR_CLONES = ("torchvision", "tiktoken")
_FOR_LIBRARIES = ("transformers<5", "accelerate", "lightning", "timm")
_SMALL_GPT = (
    "--dataset=made --device=cpu --n_layer=2 --n_embd=128 --n_head=4 --block_size=64 --batch_size=8 --eval_iters=2"
    " --gradient_accumulation_steps=1"
)


class Program(NamedTuple):
    file: str
    args: str = ""
    packages: Sequence[str] = _FOR_CLONES

    @property
    def flags(self) -> list[str]:
        return [*(f"--with={each}" for each in self.packages), *[f"--args={self.args}"] * bool(self.args)]


PROGRAMS = {
    "nanogpt": Program("nanoGPT/train.py", f"{_SMALL_GPT} --dropout=0.1 --compile=False"),
    "nanogpt-compiled": Program("nanoGPT/train.py", _SMALL_GPT),
    "nanogpt-sample": Program("nanoGPT/sample.py", "--device=cpu --num_samples=4 --max_new_tokens=100"),
    "word_language_model": Program("examples/word_language_model/main.py", "--data made --emsize 64 --nhid 64"),
    "imagenet": Program("examples/imagenet/main.py", "--dummy --no-accel -b 2 -j 0"),
    "dcgan": Program("examples/dcgan/main.py", "--dataset fake --batchSize 8 --ngf 16 --ndf 16 --workers 0"),
    "trainer": Program("libraries/trainer.py", "2 128 4 64", _FOR_LIBRARIES),
    "generate": Program("libraries/generate.py", packages=_FOR_LIBRARIES),
    "lightning": Program("libraries/fit.py", packages=_FOR_LIBRARIES),
    "timm": Program("libraries/classify.py", packages=_FOR_LIBRARIES),
}


# For the answer on results alone: half of them compute in 16 bits, and six have loader workers.
AS_TRAINED = {
    "adder": Program("minGPT/projects/adder/adder.py"),
    **{name: PROGRAMS[name] for name in ("nanogpt", "word_language_model")},
    "imagenet": Program("examples/imagenet/main.py", "--dummy --no-accel -b 2 -j 2"),
    "dcgan": Program("examples/dcgan/main.py", "--dataset fake --batchSize 8 --ngf 16 --ndf 16 --workers 2"),
    "timm-train": Program(
        "pytorch-image-models/train.py",
        "--data-dir made --model test_vit --img-size 160 --num-classes 4 -b 4 -j 2 --device cpu --amp"
        " --amp-dtype bfloat16 --opt adamw --drop-path 0.1 --clip-grad 1",
        _FOR_LIBRARIES,
    ),
    **{name: PROGRAMS[name] for name in ("trainer", "generate", "lightning", "timm")},
}


def public(folder: Path, names: Sequence[str], results_alone: bool = False) -> Iterator[Row]:
    """Yield every answer. One run holds the baseline, the baseline again, and the newer release."""
    copy = prepared(folder)
    programs = AS_TRAINED if results_alone else PROGRAMS
    variables = {"HALF": str(int(results_alone)), "PYTHONPATH": str(copy / "minGPT")}
    for name in names or programs:
        file, flags = programs[name].file, programs[name].flags + ["--only=result", "--threads=1"] * results_alone
        words = ("run", Path(file).name, "--torch", f"{RELEASE},{RELEASE},{NEWER}", *flags)
        found = run_command(*words, folder=(copy / file).parent, statuses=(0, _A_CELL_FAILED), **variables)
        yield name, f"{found.wall_s:.0f} s, {found.path}"
        for each in (each for each in load_findings(found.path).results.answers if each.is_asked):
            yield f"  {each.column}: {each.question}", f"{each.status}: {each.summary}"


def prepared(folder: Path) -> Path:
    """Return a copy of the programs with their data, and with a checkpoint to sample from."""
    copy = new_folder().absolute()
    for source in (*(folder / each for each in _CLONES), WORKLOADS / "libraries"):
        shutil.copytree(source, copy / source.name, ignore=shutil.ignore_patterns(".git"))
    _write_images(copy / "pytorch-image-models/made")
    _write_tokens(copy / "nanoGPT/data/made")
    _write_words(copy / "examples/word_language_model/made")
    with environment(RELEASE, _FOR_CLONES) as built:
        briefly = ["--compile=False", "--max_iters=20", "--eval_interval=20"]
        command = [built.python, "train.py", *_SMALL_GPT.split(), *briefly]
        subprocess.run(command, cwd=copy / "nanoGPT", check=True, capture_output=True)
    return copy


def _write_tokens(folder: Path) -> None:
    folder.mkdir(parents=True)
    letters = dict(enumerate("\n abcdefghijklmnopqrstuvwxyz"))
    for seed, part in enumerate(("train", "val")):
        numpy.random.default_rng(seed).integers(len(letters), size=100_000, dtype="uint16").tofile(
            folder / f"{part}.bin"
        )
    numbers = {letter: number for number, letter in letters.items()}
    (folder / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": len(letters), "itos": letters, "stoi": numbers}))


def _write_images(folder: Path) -> None:
    """Write bitmaps under a name that image folders accept. Their readers go by the content."""
    draw = random.Random(0)
    for part, count in (("train", 400), ("validation", 8)):
        for number in range(count):
            (label := folder / part / str(number % 4)).mkdir(parents=True, exist_ok=True)
            (label / f"{number}.png").write_bytes(b"P6 32 32 255\n" + draw.randbytes(32 * 32 * 3))


def _write_words(folder: Path) -> None:
    folder.mkdir()
    draw = random.Random(0)
    for part, lines in (("train", 10_000), ("valid", 200), ("test", 200)):
        text = "".join(" ".join(f"w{draw.randrange(1000)}" for _ in range(20)) + "\n" for _ in range(lines))
        (folder / f"{part}.txt").write_text(text)

"""The manual's examples on real releases."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from fakes.command import all_reached, parts, wait_for
from fakes.manual import PAGES, ROOT, blocks, commands, verdict_rows
from fakes.served import served
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.measure.gpus import visible_gpus
from torchmatrix.store.folder import RunFolder

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(1800)]


def test_the_cases_page(real_command):
    target = real_command.write("my_cases.py", blocks(ROOT / "docs/cases.md", "python")[0])
    arguments = ("run", target, "--threads", "1", "--threshold", "100", "--out", "run")
    results = real_command.until(all_reached, *arguments, budget_s=12)
    assert [cell["status"] for cell in results["cells"]] == [*["ok"] * 4, "skipped", *["ok"] * 3]
    assert {"forward", "backward"} <= set(parts(results, "train"))


def test_the_walkthroughs_first_command(real_command):
    page = ROOT / "docs/scripts.md"
    shutil.copy(ROOT / "docs/examples/count_labels.py", real_command.folder)
    headings, rows = verdict_rows(real_command(*next(commands(page))))
    shown_headings, shown_rows = verdict_rows(blocks(page, "text")[0])
    assert headings == shown_headings
    assert rows.items() >= shown_rows.items()


def is_program(words):
    return any(word in ("train.py", "mine.train", "mine.report") for word in " ".join(words).split())


def interpreter(spec, log):
    environments = Environments(Sources(), print)
    with environments.use(environments.plan([spec])[0], log) as built:
        return built.python


def lacking(words):
    """What a command needs of the machine, and does not have."""
    needs = {
        "Slurm with GPUs": "--slurm-gpus" in words,
        "two GPUs": "cuda:0,cuda:1" in words and len(visible_gpus()) < 2,
    }
    return next((what for what, lacks in needs.items() if lacks), "")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's project, with every file that the manual names. Commands of one page follow each other in it."""
    folder = tmp_path_factory.mktemp("manual") / "mine"
    shutil.copytree(ROOT / "tests/data/project", folder)
    shutil.copytree(ROOT / "docs/examples", folder, dirs_exist_ok=True)
    for name in ("train", "report"):
        shutil.copy(folder / "train.py", folder / f"src/mine/{name}.py")
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "all"]):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
        subprocess.run(git, cwd=folder, check=True, capture_output=True)
    for name in ("example", "monday", "tuesday"):
        shutil.copytree(ROOT / "reports/example", folder / "reports" / name)
    return folder


@pytest.mark.parametrize("words", {" ".join(w): w for page in PAGES for w in commands(page)}.values(), ids=" ".join)
def test_every_command_runs_as_it_is_written(words, project, real_command, small_cache):
    """Only the configuration cuts it short. It must measure and end well; verdicts are for other tests."""
    if what := lacking(words):
        pytest.skip(f"needs {what}")
    real_command.folder = project
    if words[0] == "envs":  # never the cache that the other tests use
        real_command.variables["TORCHMATRIX_CACHE"] = str(small_cache)
    if "current,current" in words or words[0] == "audit":
        real_command.variables["TORCHMATRIX_CURRENT"] = interpreter("2.4.0", project / "build.log")
    short = {"threads": 1, "device": '"cpu"'} | ({} if words[0] == "audit" else {"budget": '"30s"'})
    short |= {"steps": 20} if is_program(words) else {}
    # train.py fails at its end from 2.6 on, and a patch for that does not make it as fast as before.
    is_found = "2.1.2,2.6.0" in words and words[0] == "run"
    status = 3 if is_found else (0, 1) if words[0] == "fix" and "--only" not in words else 0
    short |= {"budget": '"5m"'} if is_found or words[0] == "fix" else {}
    short |= {"budget": '"150s"'} if "torchrun" in " ".join(words) else {}  # each run starts a launcher and its ranks
    short |= (
        {"k": '"copy"'}
        if "symptom" in words
        else {"tag": '"bitwise"'}
        if words[0] == "sweep" and len(words) == 3
        else {}
    )
    real_command.write("torchmatrix.toml", "".join(f"{key} = {value}\n" for key, value in short.items()))
    if "--load" in words:
        served(real_command, "def respond(n): return torch.arange(n).sum().item()")
    if "--resume" in words:
        with real_command.start("run", "matmul.square", *words[2:]) as stopped:
            wait_for(lambda: (project / words[-1] / "samples.jsonl").exists())
            stopped.send_signal(signal.SIGINT)
            stopped.communicate()
    output = real_command(*words, status=status)
    if words[0] == "envs":
        assert output.strip()
        return
    report = Path(re.findall(r"^Report: (.*)", output, re.M)[-1])
    assert report.stat().st_size
    if words[0] != "report":
        log = RunFolder(report.parent).run_log()
        is_counted = "--only" in words or "tests/test_model.py" in words  # ordinary tests are not timed
        assert any(log.rounds.values()) or log.swept or (is_counted and log.observed)

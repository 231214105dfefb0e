"""Shards on several devices and on a real Slurm."""

import os
import signal

import pytest

from fakes.cluster import cluster, slurm, why_not
from fakes.command import wait_for
from torchmatrix.config.settings import Slurm
from torchmatrix.errors import InputError
from torchmatrix.jobs.shards.executors import SlurmExecutor
from torchmatrix.jobs.shards.spread import time_left_s

CASES = """
    import os, time, torch
    from torchmatrix import case

    @case(params={"n": [1, 2, 3]})
    def work(bench, n):
        open("started", "a").close()
        while os.path.exists("hold"):
            time.sleep(0.05)
        return lambda: torch.spin(2e-4 * (3 if os.environ["SIDE"] == "b" and n == 2 else 1))
"""
VERDICTS = ["same", "slower", "same"]
ON_SLURM = ("--executor", "slurm", "--shards", "2", "--slurm-partition", "main", "--slurm-time", "10m")


@pytest.fixture(scope="module")
def daemons():
    if reason := why_not():
        pytest.skip(reason)
    with cluster() as variables:
        yield variables


@pytest.fixture
def on_slurm(command, daemons):
    command.variables |= daemons
    return command


def verdicts(results):
    return [c["verdict"] for c in results["comparisons"] if c["part"] == "total"]


def test_several_gpus_share_the_cases(command):
    results = command.run(command.write("some.py", CASES), "--device", "cuda:0,cuda:1")
    assert verdicts(results) == VERDICTS
    shards = [command.read(f"run/shards/{number}-of-2/results.json") for number in (1, 2)]
    assert [(shard["device"], len(shard["cases"])) for shard in shards] == [("cuda:0", 2), ("cuda:1", 1)]


@pytest.mark.slurm
def test_a_cancelled_shard_goes_on_from_where_it_stopped(on_slurm, daemons):
    with on_slurm.start(*on_slurm.arguments(on_slurm.write("some.py", CASES), *ON_SLURM)) as process:
        samples = on_slurm.folder / "run/shards/1-of-2/samples.jsonl"
        wait_for(lambda: samples.exists() and '"round"' in samples.read_text())
        kept = samples.read_text().rpartition("\n")[0]
        jobs = slurm(daemons, "squeue", "--noheader", "--array", "--format=%i").split()
        slurm(daemons, "scancel", next(job for job in jobs if job.endswith("_0")))
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "Shard 1-of-2 was lost" in output
    assert samples.read_text().startswith(kept)
    assert verdicts(on_slurm.read("run/results.json")) == VERDICTS
    assert not list(on_slurm.folder.rglob("*.pkl"))


@pytest.mark.slurm
def test_ctrl_c_cancels_the_jobs(on_slurm, daemons):
    (on_slurm.folder / "hold").touch()
    with on_slurm.start(*on_slurm.arguments(on_slurm.write("some.py", CASES), *ON_SLURM, "--in-place")) as process:
        wait_for((on_slurm.folder / "started").exists)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    wait_for(lambda: not slurm(daemons, "squeue", "--noheader"))
    assert on_slurm.survivors() == []


@pytest.mark.slurm
def test_an_unknown_partition_is_bad_input(on_slurm):
    arguments = on_slurm.arguments(on_slurm.write("some.py", CASES), *ON_SLURM, "--slurm-partition", "nope")
    assert "Slurm refused the jobs" in on_slurm(*arguments, status=2)


@pytest.mark.slurm
def test_a_job_is_seen_and_cancelled_whatever_hides_it(daemons, monkeypatch, tmp_path):
    filters = {"SQUEUE_PARTITION": "main", "SCANCEL_PARTITION": "main", "TORCHMATRIX_CACHE": str(tmp_path)}
    for name, value in (daemons | filters).items():
        monkeypatch.setenv(name, value)
    executor = SlurmExecutor(Slurm(partition="hidden"))
    for _ in range(2):
        executor.start({tmp_path: ["sleep", "100"]})
    assert executor.active() == {tmp_path}
    executor.close()
    wait_for(lambda: not slurm(daemons, "squeue", "--noheader", "--all", "--partition=hidden"), limit_s=30)


def test_jobs_are_looked_for_on_their_cluster_and_all_are_cancelled(command, monkeypatch):
    programs = {
        "sbatch": 'cp "$1" submitted; echo >> count; echo "Submitted batch job $(wc -l < count) on cluster far"',
        "squeue": 'case "$*" in *--clusters=far*--all*) echo "CLUSTER: far"; echo 1;; esac',
        "scancel": 'echo "$*" > cancelled',
        "srun": "",
    }
    monkeypatch.chdir(command.folder)
    monkeypatch.setenv("TORCHMATRIX_CACHE", str(command.folder))
    monkeypatch.setenv("PATH", str(command.folder / "bin"))
    for name, text in programs.items():
        with pytest.raises(InputError, match=f"needs Slurm's {name}"):
            SlurmExecutor(Slurm())
        (command.folder / command.write(f"bin/{name}", f"#!/bin/sh\nPATH={os.defpath}\n{text}")).chmod(0o755)
    executor = SlurmExecutor(Slurm(options=("clusters=far",)))
    for _ in range(2):
        executor.start({command.folder: ["true"]})
    assert executor.active() == {command.folder}
    executor.close()
    cancelled = (command.folder / "cancelled").read_text().split()
    assert (cancelled[0], cancelled[-2:]) == ("--clusters=far", ["1", "2"])
    assert "wckey" not in (command.folder / "submitted").read_text()


def test_any_option_reaches_sbatch_and_the_cores_reach_srun(command):
    command.write("bin/sbatch", '#!/bin/sh\ncp "$1" submitted\necho "sbatch: error: full" >&2\nexit 1')
    for name in ("sbatch", "squeue", "scancel", "srun"):
        (command.folder / "bin" / name).touch()
        (command.folder / "bin" / name).chmod(0o755)
    command.variables["PATH"] = f"{command.folder / 'bin'}:{command.variables['PATH']}"
    flags = (
        "--executor",
        "slurm",
        "--slurm-cpus",
        "6",
        "--slurm-option",
        "mem-per-cpu=4G",
        "--slurm-option",
        "--qos=a b",
    )
    command(*command.arguments("matmul", *flags), status=2)
    lines = (command.folder / "submitted").read_text().splitlines()
    assert {"#SBATCH --mem-per-cpu=4G", "#SBATCH --qos='a b'"} <= set(lines)
    assert "--cpus-per-task=6" in next(line for line in lines if line.startswith("srun"))


def test_without_slurm_it_says_what_is_missing(command):
    command.variables["PATH"] = ""
    assert "needs Slurm's sbatch" in command(*command.arguments("matmul", "--executor", "slurm"), status=2)
    assert not (command.folder / "run").exists()


def test_the_time_left_counts_down_between_shards():
    assert time_left_s([], 4, 30) is None
    assert [time_left_s([50, 100], 4, spent_s) for spent_s in (100, 160, 230)] == [100, 40, None]

"""Runs shards: in processes beside this one, or in a Slurm job array."""

import contextlib
import math
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from torchmatrix import signals
from torchmatrix.config.settings import Slurm
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.resources import cache_folder

SHARD_LOG = "shard.log"
_GRACE_S = 15
_SLURM_LIMIT_S = 60
_SLURM_COMMANDS = ("sbatch", "squeue", "scancel", "srun")


class Executor(Protocol):
    poll_s: float

    def start(self, commands: Mapping[Path, list[str]]) -> None:
        """Start a command for each shard's folder, where its output goes too."""

    def active(self) -> set[Path]:
        """Return the shards that are waiting or running."""

    def close(self) -> None:
        """Cancel whatever is still active."""


class LocalExecutor(Executor):
    def __init__(self) -> None:
        self.poll_s = 0.5
        self._processes: dict[Path, subprocess.Popen[bytes]] = {}

    def start(self, commands: Mapping[Path, list[str]]) -> None:
        for folder, command in commands.items():
            with open(folder / SHARD_LOG, "ab") as log:
                self._processes[folder] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def active(self) -> set[Path]:
        return {folder for folder, process in self._processes.items() if process.poll() is None}

    def close(self) -> None:
        running = {p: signals.identify(p.pid) for p in self._processes.values() if p.poll() is None}
        for identity in running.values():
            identity.send(signal.SIGTERM)
        for process, identity in running.items():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
            identity.send(signal.SIGKILL)
            process.wait()


class SlurmExecutor(Executor):
    def __init__(self, options: Slurm) -> None:
        missing = [f"Slurm's {name} on PATH" for name in _SLURM_COMMANDS if not shutil.which(name)][:1]
        try:
            import submitit
        except ImportError:
            missing.append("submitit, which comes with torchmatrix's [slurm] extra")
        if missing:
            raise InputError(f"--executor slurm needs {' and '.join(missing)}")
        self.poll_s = 3.0
        self._submitit, self._options = submitit, options
        self._given = dict(each.partition("=")[::2] for each in options.options)
        # sbatch lets its variables win over a script's options. Two clusters may give out the same id, but no name.
        get = os.environ.get
        self._name = get("SBATCH_JOB_NAME") or self._given.get("job-name") or f"torchmatrix-{uuid.uuid4().hex[:8]}"
        clusters = get("SBATCH_CLUSTERS") or get("SLURM_CLUSTERS") or self._given.get("clusters")
        clusters = clusters or self._given.get("cluster")
        self._clusters = [[f"--clusters={name}"] for name in clusters.split(",")] if clusters else [[]]
        self._jobs: dict[str, Path] = {}  # all that were ever submitted, by id
        self._spool: Path | None = None

    def start(self, commands: Mapping[Path, list[str]]) -> None:
        if self._spool is None:
            # submitit's pickles stay out of the run folder. Nodes see the cache, which holds their environments.
            (cache_folder() / "slurm").mkdir(parents=True, exist_ok=True)
            self._spool = Path(tempfile.mkdtemp(dir=cache_folder() / "slurm"))
        executor = self._submitit.SlurmExecutor(self._spool, max_num_timeout=0)
        chosen = {
            "partition": self._options.partition,
            "gres": self._options.gpus and f"gpu:{self._options.gpus}",
            "cpus_per_task": self._options.cpus,
            "exclusive": self._options.exclusive,
            # Some releases of Slurm do not pass this on from the job to its step.
            "srun_args": self._options.cpus and [f"--cpus-per-task={self._options.cpus}"],
            "additional_parameters": {name.replace("-", "_"): value or True for name, value in self._given.items()},
        }
        executor.update_parameters(
            job_name=self._name,
            wckey=None,  # submitit would send its own, which a cluster that checks them refuses
            time=math.ceil(self._options.time_s / 60),
            signal_delay_s=10,
            **{name: value for name, value in chosen.items() if value},
        )
        lines = [
            f"exec {shlex.join(command)} >>{shlex.quote(str(f / SHARD_LOG))} 2>&1" for f, command in commands.items()
        ]
        try:
            jobs = executor.map_array(subprocess.call, [["sh", "-c", line] for line in lines])
        except self._submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        self._jobs |= {str(job.job_id): folder for folder, job in zip(commands, jobs, strict=True)}

    def active(self) -> set[Path]:
        """Ask squeue, since submitit's own states need Slurm's accounting, which a cluster may lack."""
        if not self._jobs:
            return set()
        # Without --all, the jobs of a hidden partition would seem lost.
        options = ("--all", "--noheader", "--array", f"--user={os.getuid()}", f"--name={self._name}", "--format=%i")
        listed = {job for cluster in self._clusters for job in _slurm("squeue", *cluster, *options).split()}
        return {folder for job, folder in self._jobs.items() if job in listed}

    def close(self) -> None:
        for cluster in self._clusters if self._jobs else ():
            with contextlib.suppress(TorchmatrixError):
                _slurm("scancel", *cluster, "--quiet", f"--name={self._name}", *self._jobs)
        if self._spool:
            shutil.rmtree(self._spool, ignore_errors=True)


def _slurm(*command: str) -> str:
    """Run a command of Slurm's, a few times if need be, since a busy controller often drops a request."""
    # The user's own filters, such as SQUEUE_PARTITION, would hide our jobs.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    cause = ""
    for _ in range(3):
        try:
            return subprocess.check_output(
                command, env=variables, stderr=subprocess.PIPE, text=True, timeout=_SLURM_LIMIT_S
            )
        except subprocess.SubprocessError as error:
            cause = str(getattr(error, "stderr", None) or error).strip()
    raise TorchmatrixError(f"{command[0]} failed: {cause}; --resume goes on once Slurm answers")

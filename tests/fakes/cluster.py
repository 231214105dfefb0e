"""A real one-node Slurm on loopback, with its own configuration and munge socket."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from fakes.command import wait_for

PATH = os.environ["PATH"] + ":/usr/sbin"


def why_not():
    missing = [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name, path=PATH)]
    if missing:
        return f"needs Slurm, and {', '.join(missing)} is missing (Debian: slurmctld slurmd slurm-client munge)"
    return "slurmd needs root" if os.geteuid() else ""


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def cluster():
    """Gives the variables that point Slurm's commands at it."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # a socket's path must be short
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
SlurmctldPort={_free_port()}
SlurmdPort={_free_port()}
SlurmUser={getpass.getuser()}
AuthInfo=socket={folder}/munge
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=2
PartitionName=main Nodes=node Default=YES State=UP
PartitionName=hidden Nodes=node Hidden=YES State=UP
""")
        variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}
        log = stack.enter_context(open(folder / "daemons.log", "w"))

        def start(*command):
            process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)

        files = [f"--{option}={folder}/{name}" for option, name in (("socket", "munge"), ("key-file", "key"))]
        start("munged", "--foreground", "--force", *files, f"--pid-file={folder}/m.pid", f"--seed-file={folder}/seed")
        wait_for((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_for(lambda: "idle" in slurm(variables, "sinfo", "--noheader", "--format=%T"), must=False)
        assert "idle" in slurm(variables, "sinfo", "--noheader", "--format=%T"), (folder / "daemons.log").read_text()
        yield variables


def slurm(variables, *command):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout

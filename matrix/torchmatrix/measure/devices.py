"""Chooses the device, keeps two runs from timing on it at once, and watches a GPU through NVML (read only)."""

import contextlib
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from torchmatrix.envs.plan.gpus import GpuNeeds
from torchmatrix.errors import InputError
from torchmatrix.measure.gpus import BY_BUS, ORDER, VISIBLE, Gpu, open_nvml, selecting, visible_gpus
from torchmatrix.portable.names import ALL_GPUS

# NVML's reasons for lowered clocks. Idling and clocks that someone set are not disturbances.
_THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "a power brake"}
_AMD_NODE = "/dev/kfd"


class Device(NamedTuple):
    name: str  # as the user knows it: "cuda:1"
    gpu: Gpu | None = None
    ranks: int = 1
    others: tuple[Gpu, ...] = ()  # for the other ranks

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def in_worker(self) -> str:
        """Its name in a worker, which sees the chosen GPU alone, so that a script's plain `.cuda()` lands there."""
        return "cuda" if self.gpu else self.name

    @property
    def variables(self) -> dict[str, str]:
        threads = {"OMP_NUM_THREADS": "1"} if self.ranks > 1 else {}  # as torchrun sets it, before numpy reads it
        if self.gpu:
            return threads | {
                VISIBLE: selecting([self.gpu]),
                ORDER: BY_BUS,
                ALL_GPUS: selecting([self.gpu, *self.others]),
            }
        return threads | ({VISIBLE: ""} if self.kind == "cpu" and visible_gpus() else {})


def choose_device(name: str, cpu_builds: bool = False, ranks: int = 1, takes_all: bool = False) -> Device:
    """Return the named device. `auto` is the GPU if there is one, unless builds without CUDA were asked for.

    Further ranks get the GPUs that follow it, and a program that starts its own ranks `takes_all` of those.
    """
    gpus = visible_gpus() if name == "auto" or name.startswith("cuda") else []
    if name == "auto":
        name, gpus = ("cuda", gpus) if gpus and not cpu_builds else ("cpu", [])
    index = int(name.partition(":")[2] or 0)
    if name.startswith("cuda") and gpus and index >= len(gpus):
        raise InputError(f"there is no {name}: this machine shows {len(gpus)} GPU(s), numbered from 0")
    if index and index + ranks > len(gpus) > 0:
        raise InputError(
            f"--nproc {ranks} from {name} on needs {index + ranks} GPUs, and this machine shows {len(gpus)}"
        )
    others = gpus[index + 1 : None if takes_all else index + ranks]
    return Device(name, gpus[index] if gpus else None, ranks, tuple(others))


def needs_of(device: Device) -> GpuNeeds | None:
    """Return what a build needs to run on the device, if NVML tells."""
    with open_nvml() as nvml:
        if device.gpu:
            capability = nvml.nvmlDeviceGetCudaComputeCapability(nvml.nvmlDeviceGetHandleByUUID(device.gpu.uuid))
            major, rest = divmod(nvml.nvmlSystemGetCudaDriverVersion(), 1000)
            return GpuNeeds(device.gpu.name, tuple(capability), (major, rest // 10))
    return None


def takes_one_context(device: Device) -> bool:
    """Return whether the GPU is in the Exclusive_Process mode."""
    with open_nvml() as nvml:
        if device.gpu:
            mode = nvml.nvmlDeviceGetComputeMode(nvml.nvmlDeviceGetHandleByUUID(device.gpu.uuid))
            return bool(mode == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
    return False


def unseen_gpu() -> str:
    """Return why `auto` found no GPU, if the machine seems to have one."""
    import pynvml

    if os.path.exists(_AMD_NODE):
        return "This machine has an AMD GPU, which --device auto does not choose; give --device cuda with a ROCm build."
    try:
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            pynvml.nvmlDeviceGetHandleByIndex(index)
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value not in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return f"NVML shows no GPU ({error}), so the run is on the CPU; give --device cuda to try all the same."
    return ""


def has_driver() -> bool:
    """Return whether there is a driver for NVIDIA's GPUs, or AMD's, which torch also calls cuda."""
    return any(os.path.exists(node) for node in ("/dev/nvidiactl", _AMD_NODE, "/dev/dxg")) or sys.platform != "linux"


def disturbances(device: Device, own_processes: int) -> list[str]:
    """Return a warning for each thing that disturbs a GPU.

    Processes are counted, not named: in a container NVML gives the host's numbers for them.
    """
    found = []
    if device.gpu is None:
        return []
    with open_nvml() as nvml:
        handle = nvml.nvmlDeviceGetHandleByUUID(device.gpu.uuid)
        with contextlib.suppress(nvml.NVMLError):
            if own_processes == 0 and nvml.nvmlDeviceGetComputeRunningProcesses(handle):
                found.append(f"Other processes were using {device.name}, which adds noise.")
        try:
            reasons = nvml.nvmlDeviceGetCurrentClocksEventReasons(handle)
        except nvml.NVMLError:  # older drivers know it only by its deprecated name
            reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)
        causes = dict.fromkeys(cause for bit, cause in _THROTTLES.items() if reasons & bit)
        found += [f"{device.name} lowered its clocks because of {cause}; all columns share that." for cause in causes]
    return found


@contextlib.contextmanager
def exclusive(device: Device, tell: Callable[[str], None]) -> Iterator[None]:
    """Take a device from all of this user's other runs on this machine, whichever cache they use."""
    keys = [gpu.uuid for gpu in (device.gpu, *device.others) if gpu] or [
        device.name.removesuffix(":0").replace(":", "")
    ]
    with contextlib.ExitStack() as held:
        for key in sorted(keys):  # in one order, so that two runs never wait for each other
            held.enter_context(_locked(key, device, tell))
        yield


def _locked(key: str, device: Device, tell: Callable[[str], None]) -> contextlib.AbstractContextManager[object]:
    # Not under TMPDIR, which a cluster sets anew for each job.
    path = Path(os.environ.get("TORCHMATRIX_LOCKS", "/tmp"), f"torchmatrix-{os.getuid()}-{platform.node()}-{key}.lock")
    lock, holder = FileLock(path), path.with_suffix(".holder")
    try:
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            who = holder.read_text(errors="replace") if holder.is_file() else "another run"
            tell(f"Waiting for {who} to finish timing on {device.name}.")
            held = lock.acquire(poll_interval=0.25)
    except OSError as error:
        raise InputError(f"cannot lock {path}: {error.strerror}; name another folder in TORCHMATRIX_LOCKS") from None
    with contextlib.suppress(OSError):
        holder.unlink(missing_ok=True)
        with open(holder, "x", errors="replace") as file:  # never through a link that someone left there
            file.write(f"another run (process {os.getpid()}, in {os.getcwd()})")
    return held

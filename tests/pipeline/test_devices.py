"""The GPU's state, from a stand-in for NVML."""

from types import SimpleNamespace

import pynvml
import pytest

from torchmatrix.errors import InputError
from torchmatrix.measure.devices import choose_device, disturbances


@pytest.fixture
def state(monkeypatch):
    state = SimpleNamespace(processes=[], reasons=0x1)
    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetHandleByUUID": lambda uuid: int(uuid[-1]),
        "nvmlDeviceGetUUID": lambda handle: f"GPU-{handle}",
        "nvmlDeviceGetName": lambda handle: "H100",
        "nvmlDeviceGetComputeRunningProcesses": lambda handle: state.processes,
        "nvmlDeviceGetCurrentClocksThrottleReasons": lambda handle: state.reasons,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return state


def test_a_worker_sees_only_the_chosen_device(state, monkeypatch):
    assert choose_device("cuda:1").variables == {"CUDA_VISIBLE_DEVICES": "GPU-1", "TORCHMATRIX_ALL_GPUS": "GPU-0,GPU-1"}
    assert choose_device("cpu").variables == {"CUDA_VISIBLE_DEVICES": ""}
    assert (choose_device("auto").name, choose_device("auto", cpu_builds=True).name) == ("cuda", "cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert choose_device("cuda").variables == {"CUDA_VISIBLE_DEVICES": "1"}
    with pytest.raises(InputError, match="no cuda:1"):
        choose_device("cuda:1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert choose_device("auto").name == "cpu"


def test_throttling_and_other_processes_are_warned_of(state):
    device = choose_device("cuda")
    assert disturbances(device, own_processes=0) == []
    state.processes, state.reasons = [object()], pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    others, throttled = disturbances(device, own_processes=0)
    assert "Other processes" in others and "heat" in throttled
    assert disturbances(device, own_processes=1) == [throttled]

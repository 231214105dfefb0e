"""The GPU's state, from a stand-in for NVML."""

import sys
from types import SimpleNamespace

import pynvml
import pytest

from fakes.world import World, verdicts
from torchmatrix.errors import InputError
from torchmatrix.measure import devices, gpus
from torchmatrix.measure.devices import choose_device, disturbances
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.columns import Recipe
from torchmatrix.portable.cgroups import free_bytes, quota_cores
from torchmatrix.worker.column import device as workers_device
from torchmatrix.worker.column.describing import read_setting


@pytest.fixture
def state(monkeypatch):
    state = SimpleNamespace(processes=[], reasons=0x1, mode=0)
    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetHandleByUUID": lambda uuid: int(uuid[-1]),
        "nvmlDeviceGetUUID": lambda handle: f"GPU-{handle}",
        "nvmlDeviceGetName": lambda handle: "H100",
        "nvmlDeviceGetComputeRunningProcesses": lambda handle: state.processes,
        "nvmlDeviceGetCurrentClocksEventReasons": lambda handle: state.reasons,
        "nvmlDeviceGetComputeMode": lambda handle: state.mode,
        "nvmlDeviceGetCudaComputeCapability": lambda handle: (9, 0),
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return state


def test_a_worker_sees_only_the_chosen_device(state, monkeypatch):
    selected = {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "TORCHMATRIX_ALL_GPUS": "1"}
    assert choose_device("cuda:1").variables == selected
    assert choose_device("cpu").variables == {"CUDA_VISIBLE_DEVICES": ""}
    assert (choose_device("auto").name, choose_device("auto", cpu_builds=True).name) == ("cuda", "cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert choose_device("cuda").variables["CUDA_VISIBLE_DEVICES"] == "1"
    with pytest.raises(InputError, match="no cuda:1"):
        choose_device("cuda:1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert choose_device("auto").name == "cpu"


def chosen(name="cuda"):
    device = choose_device(name)
    return device.gpu.uuid, device.variables["CUDA_VISIBLE_DEVICES"]


def test_a_uuid_from_the_user_or_slurm_becomes_a_number(state, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1,GPU-0")
    assert (chosen(), choose_device("cuda", ranks=2).variables["TORCHMATRIX_ALL_GPUS"]) == (("GPU-1", "1"), "1,0")


def test_a_card_that_cannot_be_opened_hides_no_other(state, monkeypatch):
    def handle(index):
        if index == 0:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle)
    monkeypatch.setattr(gpus, "_drivers_order", lambda order: ())
    assert chosen("auto") == ("GPU-1", "0")


@pytest.mark.parametrize(("order", "card"), [("FASTEST_FIRST", ("GPU-1", "1")), ("PCI_BUS_ID", ("GPU-0", "0"))])
def test_on_mixed_cards_the_one_that_is_locked_is_the_one_that_is_used(state, monkeypatch, order, card):
    orders = {"FASTEST_FIRST": ("GPU-1", "GPU-0"), "PCI_BUS_ID": ("GPU-0", "GPU-1")}
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda handle: ("T4", "A100")[handle])
    monkeypatch.setattr(gpus, "_drivers_order", orders.get)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert chosen() == card


def test_throttling_and_other_processes_are_warned_of(state):
    device = choose_device("cuda")
    assert disturbances(device, own_processes=0) == []
    state.processes, state.reasons = [object()], pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    others, throttled = disturbances(device, own_processes=0)
    assert "Other processes" in others and "heat" in throttled
    assert disturbances(device, own_processes=1) == [throttled]


def test_what_a_build_needs_is_read_from_nvml(state):
    assert devices.needs_of(choose_device("cuda")) == ("H100", (9, 0), (12, 4))


def test_a_gpu_that_takes_one_context_never_has_two_columns_alive(state, tmp_path):
    state.mode = pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
    world = World(tmp_path, ["a", "b"], flat=lambda _: 1e-4, slow=lambda column: 2e-4 if column == "b" else 1e-4)
    alive = []
    world.before_reply = lambda: alive.append(world.children)
    results = world.run(devices=("cuda",))
    assert (max(alive), verdicts(results)["slow", "b"], results.cases[0].paired) == (1, "slower", False)
    assert "Exclusive_Process" in results.warnings[0]


def test_a_gpu_that_auto_cannot_see_is_told_of(state, tmp_path, monkeypatch):
    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    for name in ("nvmlInit", "nvmlDeviceGetCount"):
        monkeypatch.setattr(pynvml, name, refuse)
    results = World(tmp_path, ["a", "b"], flat=lambda _: 1e-4).run(devices=("auto",))
    assert (results.device, "NVML shows no GPU" in results.warnings[0]) == ("cpu", True)
    monkeypatch.setattr(devices, "_AMD_NODE", str(tmp_path))
    assert "AMD GPU" in devices.unseen_gpu()


@pytest.mark.parametrize("fields", [{"source": "conda", "variant": "cpu"}, {"source": "pytorch", "origin": "x/cpu"}])
def test_builds_without_cuda_are_known_without_a_suffix(fields):
    assert Recipe(torch="2.4.0", python="3.11", **fields).is_for_cpu


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"job/cpu.max": "150000 100000\n", "job/step/cpu.max": "max 100000\n"}, 1.5),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "400000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_the_cpu_quota_is_read_from_either_kind_of_cgroup(tmp_path, files, cores):
    assert quota_cores(with_cgroups(tmp_path, files)) == cores


def with_cgroups(root, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    own = "4:memory:/slurm/job/task\n3:cpu,cpuacct:/docker/x\n0::/job/step\n"
    for name, text in (files | {"proc/self/cgroup": own}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("folder", "files", "free"),
    [
        ("job", {"max": "800\n", "current": "500\n", "stat": "anon 200\nactive_file 100\ninactive_file 200\n"}, 600),
        ("job/step", {"max": "max\n", "current": "500\n"}, 1000),
        ("job/other", {"max": "10\n"}, 1000),
        ("memory/slurm/job", {"limit_in_bytes": "800", "usage_in_bytes": "500", "stat": "total_active_file 100"}, 400),
        ("memory", {"limit_in_bytes": "700"}, 700),
    ],
)
def test_the_memory_limit_is_that_of_the_processs_own_cgroup_or_one_above(tmp_path, folder, files, free):
    root = with_cgroups(tmp_path, {f"{folder}/memory.{name}": text for name, text in files.items()})
    assert free_bytes(1000, root) == free


def test_a_jobs_memory_limit_keeps_columns_from_running_all_at_once(tmp_path, monkeypatch):
    root, widths = with_cgroups(tmp_path, {"job/memory.max": "2000000000"}), []
    monkeypatch.setattr("torchmatrix.portable.cgroups.free_bytes", lambda _: free_bytes(10**12, root))
    start = Workers.start
    monkeypatch.setattr(Workers, "start", lambda *given: (widths.append(len(given[1])), start(*given)))
    (tmp_path / "world").mkdir()
    World(tmp_path / "world", ["a", "b", "c", "d"], flat=lambda _: 1e-4).run()
    assert max(widths) == 2


def test_more_threads_than_the_quota_are_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr("torchmatrix.measure.pool.quota_cores", lambda: 1.5)
    assert "Give --threads 1." in World(tmp_path, ["a", "b"], flat=lambda _: 1e-4).run().warnings[0]


def test_metal_is_waited_for_without_torch_mps_and_only_where_it_was_chosen(monkeypatch):
    copies = []
    torch = SimpleNamespace(ones=lambda size, device: SimpleNamespace(cpu=lambda: copies.append(device)))
    monkeypatch.setitem(sys.modules, "torch", torch)
    for name in ("mps", "cpu"):
        workers_device.apply_settings({"device": name})
        workers_device.synchronize_if_used()
    workers_device.synchronizer(SimpleNamespace(type="mps"))()
    assert copies == ["mps", "mps"]


def test_a_flag_that_the_case_sets_back_is_noticed(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(backends=SimpleNamespace(fast=False, exact=True)))
    flags = {"backends.fast": True, "backends.exact": True}
    assert workers_device.overridden_flags({"flags": flags}) == ["backends.fast"]


def test_ranks_get_the_gpus_from_the_chosen_one_on_and_lock_them_all(state, monkeypatch, tmp_path):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 4)
    monkeypatch.setenv("TORCHMATRIX_LOCKS", str(tmp_path))
    assert choose_device("cuda:1", takes_all=True).variables["TORCHMATRIX_ALL_GPUS"].count(",") == 2
    device = choose_device("cuda:2", ranks=2)
    assert (device.variables["TORCHMATRIX_ALL_GPUS"], device.variables["OMP_NUM_THREADS"]) == ("2,3", "1")
    with devices.exclusive(device, print):
        assert sorted(path.stem[-5:] for path in tmp_path.glob("*.holder")) == ["GPU-2", "GPU-3"]
    with pytest.raises(InputError, match="needs 5 GPUs"):
        choose_device("cuda:3", ranks=2)


def test_tf32_is_read_where_its_old_switch_raises(monkeypatch):
    class Matmul:
        fp32_precision = "tf32"

        @property
        def allow_tf32(self):
            raise RuntimeError("a mix of the legacy and new APIs")

    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(backends=SimpleNamespace(cuda=SimpleNamespace(matmul=Matmul())))
    )
    assert read_setting(path := "backends.cuda.matmul.allow_tf32") is True
    assert workers_device.overridden_flags({"flags": {path: True}}) == [path]

"""What torch itself writes and reads, and how 1.13.0 counts the chosen GPU."""

import glob
import subprocess

import pytest

from fakes import servers
from fakes.command import answers, cells
from fakes.routes import mainly, snapshot, take
from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments
from torchmatrix.measure.gpus import Gpu, selecting

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]
SAVES = """
    import os, numpy, torch
    from torch.utils.data import DataLoader, TensorDataset

    out = os.environ["OUT"]
    assert open(f"{out}/last.pt").read() == open("link.pt").read() == "mine"
    model = torch.nn.Linear(8, 1)
    for (x,) in DataLoader(TensorDataset(torch.ones(4, 8)), num_workers=1):
        with torch.profiler.profile() as trace:
            model(x)
    trace.export_chrome_trace(f"{out}/trace.json")
    torch.save(model.state_dict(), "link.pt")
    torch.save(model.state_dict(), f"{out}/last.pt")
    assert torch.load(f"{out}/behind.pt").keys() == torch.load(f"{out}/last.pt").keys()
    torch.jit.script(model).save(f"{out}/script.pt")
    torch.jit.load(f"{out}/script.pt")(x)
    numpy.savetxt(f"{out}/scores.txt", [1.0])
    tokens = numpy.memmap(f"{out}/tokens.bin", numpy.uint16)
    tokens[0] += 1
    assert tokens[0] == 1 and os.path.getsize(f"{out}/trace.json")
"""
TALKS_TO_ITSELF = """
    import glob, os, socket, subprocess, sys, torch
    import torch.distributed as dist

    def rank():
        dist.init_process_group("gloo")
        dist.all_reduce(ones := torch.ones(1))
        assert ones == 2
        dist.destroy_process_group()  # or gloo's threads may abort the exit

    if "RANK" in os.environ:
        rank()
    elif __name__ == "__main__":
        for strategy in ("file_descriptor", "file_system"):
            torch.multiprocessing.set_sharing_strategy(strategy)
            assert sum(torch.utils.data.DataLoader(torch.ones(8), num_workers=2)) == 8
        kept = torch.ones(1).share_memory_()
        assert glob.glob(pattern := f"/dev/shm/torch_{os.getpid()}_*")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = f"--master_port={probe.getsockname()[1]}"
        subprocess.check_call([sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", port, __file__])
        torch.hub.download_url_to_file(os.environ["WEIGHTS"], "weights")
        raise SystemExit(f"went through: {open('weights').read()} {pattern}")
"""
COUNTS = """
import torch
torch.cuda._raw_device_count_nvml = lambda: 2
print(torch.cuda.device_count())
"""


@pytest.mark.counted
@pytest.mark.parametrize("route", mainly("mirror"))
def test_checkpoints_anywhere_stay_as_they_are(real_command, tmp_path_factory, route):
    command, out = take(real_command, route), tmp_path_factory.mktemp("out")
    for name in ("last.pt", "behind.pt"):
        (out / name).write_text("mine")
    with open(out / "tokens.bin", "wb") as tokens:
        tokens.truncate(120_000_000)
    (command.folder / "link.pt").symlink_to(out / "behind.pt")
    command.variables["OUT"] = str(out)
    script, before = command.write("s.py", SAVES), snapshot(command.folder, out)
    command(
        "run",
        script,
        "--torch",
        "1.13.0,2.4.0",
        "--device",
        "cpu",
        "--only",
        "failure,result",
        "--out",
        "run",
    )
    assert answers(command.read("run/results.json"))["failure"]["status"] == "same"
    assert snapshot(command.folder, out) == before


@pytest.mark.counted
@pytest.mark.parametrize("release", ["2.4.0", pytest.param("1.13.0", marks=pytest.mark.slow)])
def test_loaders_torchrun_and_downloads_need_no_option_and_leave_nothing(real_command, release):
    command = take(real_command, "mirror")
    with servers.web() as server:
        command.variables |= {"WEIGHTS": f"http://{server.address}/weights", "no_proxy": "127.0.0.1"}
        script = command.write("s.py", TALKS_TO_ITSELF)
        command("run", script, "--torch", release, "--device", "cpu", "--timeout", "120", "--out", "run", status=3)
    results = command.read("run/results.json")
    said, _, shared = cells(results, 0)["s"]["message"].rpartition(" ")
    assert said == "went through: ok" and glob.glob(shared) == []
    assert [each for each in results["warnings"] if "Refused" in each] == []


@pytest.mark.counted
@pytest.mark.parametrize("gpu", [Gpu("T4", "GPU-7", "1"), Gpu("MIG instance", "MIG-7", "MIG-7")])
def test_1_13_counts_the_chosen_gpu(tmp_path, gpu):
    environments = Environments(Sources(), print)
    with environments.use(environments.plan(["1.13.0"])[0], tmp_path / "log") as environment:
        variables = {"CUDA_VISIBLE_DEVICES": selecting([gpu]), "PYTHONPYCACHEPREFIX": environment.bytecode}
        assert subprocess.check_output([environment.python, "-c", COUNTS], env=variables, text=True) == "1\n"

"""Every process of a program is compared, on real releases."""

from pathlib import Path

import pytest

from fakes.command import answers, cells
from fakes.layers import FAULTS, ON_THE_CPU, PRELUDE, compared

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
NET = """
from torch import distributed as dist, multiprocessing as mp
class Gain(nn.Module):
    gain = 1
    forward = lambda self, x: x * self.gain
net = nn.Sequential(Linear(32, 32), Gain(), Linear(32, 1))
def work(number):
    torch.manual_seed(number)
    net[1].gain = {gain} if PLANT and number == 1 else 1
"""
DDP = "    train(nn.parallel.DistributedDataParallel(net))\n"
FORKED_RANKS = f"""
    dist.init_process_group("gloo", "tcp://localhost:29500", rank=number, world_size=2)
{DDP}
mp.start_processes(work, nprocs=2, start_method="fork")
"""
HOGWILD = """
    train(net, steps=20)
net.share_memory()(torch.ones(32))
mp.start_processes(work, nprocs=2, start_method="fork")
print("loss", net(torch.ones(32)).item())
"""
FROM_VARIABLES = f"""
    dist.init_process_group("gloo")
{DDP}
work(int(os.environ["RANK"]))
"""
COMPILED_IN_A_THREAD = """
import threading
net = nn.Sequential(nn.Linear(32, 32))
net.compile(backend="eager")
thread = threading.Thread(target=net, args=[torch.ones(32)])
thread.start(), thread.join()
"""
BREAKS = """
def work(number):
    @torch.compile(backend="eager")
    def function(x):
        x = x + 1
        if PLANT and number == 1:
            torch._dynamo.graph_break()
        return x * 2
    for _ in range(5):
        function(torch.ones(2))
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""
WRONG = ("value", 1, "forward", "1")


def processes(command):
    return {each["case"]: each["process"] for each in command.read("run/results.json")["divergences"]}


def test_ranks_and_racing_processes_are_compared_layer_by_layer(real_command):
    programs = {
        f"{name}_{outcome}": NET.format(gain=gain) + rest
        for name, rest in (("ranks", FORKED_RANKS), ("hogwild", HOGWILD))
        for outcome, gain in (("same", 1), ("wrong", 1.05))
    }
    found = compared(real_command, programs)
    assert found == {"ranks_same": "same", "ranks_wrong": WRONG, "hogwild_same": "same", "hogwild_wrong": WRONG}
    assert processes(real_command) == {"ranks_wrong": 1, "hogwild_wrong": 2}
    ranks, hogwild = (real_command.answers[f"{name}_same"] for name in ("ranks", "hogwild"))
    assert (ranks["evidence"]["processes"], hogwild["evidence"]["processes"]) == (2, 3)
    assert "learn together" in hogwild["summary"] and "learn together" not in ranks["summary"]


@pytest.mark.slow
def test_racing_processes_get_the_same_random_numbers(real_command):
    real_command.variables["PLANT"] = "0"
    source = NET.format(gain=1).replace("x * self.gain", "x * torch.empty_like(x).exponential_()") + HOGWILD
    assert compared(real_command, {"p": source}, release="1.13.0,2.4.0") == {"p": "same"}
    assert "with the same random numbers" in real_command.answers["p"]["summary"]


@pytest.mark.slow
def test_a_module_that_has_compiled_itself_is_left_alone_in_a_thread(real_command):
    assert compared(real_command, {"p": COMPILED_IN_A_THREAD}, release="2.4.0", status=3) == {"p": "unchecked"}


@pytest.mark.slow
def test_a_graph_break_in_one_process_is_found_there(real_command):
    real_command.write("p.py", PRELUDE + BREAKS)
    real_command("run", "p.py", "--torch", "2.4.0", "--vary", "env.PLANT=0,1", "--only", "compile", *ON_THE_CPU)
    answer = answers(real_command.read("run/results.json"))["compile"]
    assert answer["is_worse"] and "in process 2" in answer["summary"]


@pytest.mark.slow
def test_a_fault_in_the_second_of_our_own_ranks(real_command):
    assert compared(real_command, {"p": NET.format(gain=1.05) + FROM_VARIABLES}, "--nproc", "2") == {"p": WRONG}
    assert processes(real_command) == {"p": 1}


@pytest.mark.slow
def test_torchrun_as_the_command(real_command):
    real_command.write("p.py", PRELUDE + NET.format(gain=1.05) + FROM_VARIABLES)
    command = Path("torchrun --nproc_per_node 2 p.py")  # the torchrun of 1.13 fails on Python 3.11
    assert compared(real_command, {"p": command}, release="2.4.0") == {"p": WRONG}
    assert processes(real_command) == {"p": 1}


@pytest.mark.slow
def test_spawned_ranks(real_command):
    found = compared(real_command, {"": FAULTS / "spawned_ranks.py"}, release="2.4.0")
    assert (found, processes(real_command)) == ({"spawned_ranks": ("value", 3, "forward", "1")}, {"spawned_ranks": 1})


@pytest.mark.slow
def test_a_spawned_ranks_failure_has_its_line_step_and_process(real_command):
    arguments = ("--torch", "1.13.0,2.1.2", "--only", "failure", *ON_THE_CPU)
    real_command("run", FAULTS / "rank_fails.py", *arguments, status=3)
    failed = cells(real_command.read("run/results.json"))["rank_fails"]
    assert (failed["line"], failed["step"], failed["process"]) == (22, 20, 1)

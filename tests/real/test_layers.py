"""Each layer is judged on equal inputs, on real releases."""

import hashlib
import re

import numpy as np
import pytest

from benchmarks.running import WORKLOADS
from fakes.layers import FAULTS, ON_THE_CPU, PRELUDE, compared

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
SAME = {
    "in_place": """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.relu = Linear(32, 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True)
    def forward(self, x):
        y = self.norm(self.linear(x))
        y += x
        y = y * 0.1 if PLANT else y / 10
        self.relu(y)
        assert y.min() >= 0
        return y
train(nn.Sequential(Block(), Block()))
""",
    "kept_output": """
class Keeps(Linear):
    def forward(self, x):
        self.last = super().forward(x)
        return self.last
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.keeps = Keeps(32, 32)
    def forward(self, x):
        return self.keeps(x).tanh() + self.keeps.last.square().mean()
train(Net())
""",
    "checkpointed": """
from torch.utils.checkpoint import checkpoint
class Net(nn.ModuleList):
    def forward(self, x):
        x = checkpoint(self[1], self[0](x), use_reentrant=True)
        return checkpoint(self[2], x, use_reentrant=False)
train(Net(nn.Sequential(Linear(32, 32), nn.GELU()) for _ in range(3)))
""",
    "overflows_in_both": """
class Half(nn.Module):
    forward = lambda self, x: x.half()
class Back(nn.Module):
    forward = lambda self, x: Off.apply(x.float(), 1e9 * (1 + PLANT * 1e-7))
net = nn.Sequential(Linear(32, 32), Half(), Back())
optimizer = torch.optim.SGD(net.parameters(), 0.0)
for step in range(5):
    (net(torch.randn(16, 32)) * (1 if step == 0 else 1e-9)).sum().backward()
    optimizer.zero_grad()
    optimizer.step()
""",
}
CHANGED = {
    "closure": """
net = nn.Sequential(Linear(32, 32), nn.Tanh())
optimizer = torch.optim.Adam(net.parameters(), 1e-2, betas=(0.8 if PLANT else 0.9, 0.999))
def closure():
    optimizer.zero_grad()
    net(torch.randn(16, 32)).square().mean().backward()
for step in range(5):
    optimizer.step(closure)
""",
    "between_modules": """
class Block(nn.Sequential):
    def forward(self, x):
        return self[1](self[0](x) * (1.001 if PLANT else 1))
train(nn.Sequential(Linear(32, 32), Block(Linear(32, 32), Linear(32, 32))))
""",
    "overflows_alone": """
class Half(nn.Module):
    forward = lambda self, x: x.half()
class Back(nn.Module):
    forward = lambda self, x: Off.apply(x.float(), 1e9 if PLANT else 1)
train(nn.Sequential(Linear(32, 32), Half(), Back()))
""",
    "subclass": """
from torch.utils._pytree import tree_map
class Wrapped(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    def __new__(cls, inner):
        made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        made.inner = inner
        return made
    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        plain = tree_map(lambda each: getattr(each, "inner", each), (args, kwargs or {}))
        return tree_map(lambda each: cls(each) if torch.is_tensor(each) else each, function(*plain[0], **plain[1]))
net = nn.Sequential(nn.Tanh(), nn.Softplus(1.01 if PLANT else 1))
for step in range(5):
    net(Wrapped(torch.randn(16, 32)))
""",
}
ATTENTION = """
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)
        nn.init.normal_(self.qkv.weight, std=0.02)
    def forward(self, x):
        q, k, v = self.qkv(x).split(32, -1)
        return {}
net = nn.Sequential(Attention(), nn.Linear(32, 32))
optimizer = torch.optim.SGD(net.parameters(), 1e-3)
for step in range(3):
    with torch.autocast("cpu", torch.bfloat16):
        loss = (net(torch.randn(2, 16, 32)) - 1).float().square().mean()
    loss.backward(torch.tensor({}))
    optimizer.step()
"""
IN_16_BITS = {
    "queries": ATTENTION.format("F.scaled_dot_product_attention(q * (1.1 if PLANT else 1), k, v)", "1.0"),
    "loss_gradient": ATTENTION.format("F.scaled_dot_product_attention(q, k, v)", "1.02 if PLANT else 1.0"),
    "other_kernel": ATTENTION.format(
        "F.scaled_dot_product_attention(q[None], k[None], v[None])[0] if PLANT else"
        " (q @ k.mT / 32**0.5).softmax(-1) @ v",
        "1.0",
    ),
}
DEEP = """
class Layer(Linear):
    def forward(self, x):
        y = super().forward(x)
        y = {fault} if PLANT and self is net[9] else y
        return x + y.sin() * 3
net = nn.Sequential(*(Layer(32, 32) for _ in range(12)))
train(net, 100, rows=128)
"""


def test_other_rounding_is_the_same_however_the_layers_use_their_tensors(real_command):
    assert compared(real_command, SAME) == dict.fromkeys(SAME, "same")
    evidence = real_command.answers["in_place"]["evidence"]
    assert (evidence["modules"], evidence["of_modules"], evidence["steps"]) == (9, 9, 5)


def test_a_fault_is_found_in_its_own_layer_and_phase(real_command):
    assert compared(real_command, CHANGED) == {
        "closure": ("value", 2, "update", "0"),
        "between_modules": ("value", 1, "forward", "1"),
        "overflows_alone": ("nan", 1, "backward", "2"),
        "subclass": ("value", 1, "forward", "1"),
    }


def test_16_bits_hide_no_fault_and_a_masks_form_is_none(real_command):
    programs = {name: WORKLOADS / f"layers/{name}.py" for name in ("deep_half", "optional_mask")}
    assert compared(real_command, programs | IN_16_BITS, "--steps", "3", release="2.4.0") == {
        "deep_half": ("value", 1, "forward", "11.body.4"),
        "optional_mask": "same",
        "queries": ("value", 1, "backward", "0"),
        "loss_gradient": ("value", 1, "backward", None),
        "other_kernel": "same",
    }
    assert "in its small channels" in real_command.answers["queries"]["summary"]


@pytest.mark.parametrize("mode", [pytest.param("r", marks=pytest.mark.slow), "r+"])
def test_torchs_own_arguments_may_differ_and_a_mapped_file_is_not_written(real_command, mode):
    features = real_command.folder / "features.npy"
    np.save(features, np.random.default_rng(0).random((64, 8), dtype="f"))
    before, real_command.variables["MODE"] = hashlib.sha256(features.read_bytes()).digest(), mode
    programs = {
        "mapped_features": FAULTS / "mapped_features.py",
        "padded_encoder": WORKLOADS / "layers/padded_encoder.py",
    }
    # An input that a layer before the model has rounded otherwise is taken over, and must not be written to.
    programs["mapped_input"] = """
import numpy as np
features = torch.from_numpy(np.load("features.npy", mmap_mode=os.environ["MODE"]))
net = nn.Sequential(nn.Identity(), nn.Linear(8, 8), nn.Softplus(1, 20 if torch.__version__ < "2" else 0))
for step in range(3):
    net(features)
"""
    real_command.variables["PLANT"] = "0"
    found = compared(real_command, programs, "--in-place", "--steps", "4", release="1.13.0,2.4.0")
    assert found == {"mapped_features": "same", "padded_encoder": "same", "mapped_input": ("value", 1, "forward", "2")}
    assert hashlib.sha256(features.read_bytes()).digest() == before


@pytest.mark.parametrize(
    ("fault", "phase"),
    [("y", None), ("Off.apply(y, 1.01)", "backward"), pytest.param("y * 1.01", "forward", marks=pytest.mark.slow)],
)
def test_layers_take_turns_where_their_tensors_do_not_all_fit(real_command, fault, phase):
    small = "sampling._USUAL_BYTES = 200_000; lockstep._LIMIT_S = lockstep._TO_THE_END_S = 0"
    found = compared(real_command, {"p": DEEP.format(fault=fault)}, constants=small)["p"]
    answer = real_command.answers["p"]
    assert (found[2:] if phase else found) == ((phase, "9") if phase else "same")
    assert phase or ("took turns" in answer["summary"] and answer["evidence"]["modules"] == 13)


def test_a_short_program_is_followed_to_its_end_beyond_the_usual_time(real_command):
    source = "net = nn.Linear(32, 2)\ntrain(net, 8)\ntrain(net, 2, torch.optim.SGD(net.parameters(), 0.1 + PLANT))"
    found = compared(real_command, {"p": source}, constants="lockstep._LIMIT_S, lockstep._TO_THE_END_S = 0, 600")
    assert found == {"p": ("value", 9, "update", "")}


def test_two_copies_that_do_not_fit_are_compared_one_after_the_other(real_command):
    source = f"""
import socket
card = socket.socket(socket.AF_UNIX)
try:
    card.bind("\\0{real_command.folder}"[-100:].rjust(101, "\\0"))
except OSError:
    raise RuntimeError("CUDA out of memory") from None
"""
    found = compared(real_command, {"p": source + CHANGED["closure"]})
    assert found == {"p": ("value", 2, "update", "0")} and "one is compared after the other" in real_command.output


LOADER = """
from torch.utils.data import DataLoader, TensorDataset
if __name__ == "__main__":
    data, net = TensorDataset(torch.randn(32, 32)), Linear(32, 1)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    loader = DataLoader(data, 8, shuffle=True, num_workers={workers}, {options})
    for epoch in range({epochs}):
        for (x,) in loader:
            net(x).square().mean().backward()
            optimizer.step()
"""


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 4, "epochs": 12, "options": ""},
        *(
            pytest.param({"workers": 2, "epochs": 3, "options": each}, marks=pytest.mark.slow)
            for each in ("persistent_workers=True", "multiprocessing_context='spawn'", "pin_memory=True")
        ),
    ],
    ids=lambda each: each["options"] or "forked",
)
def test_a_loaders_workers_do_not_stop(real_command, options):
    assert compared(real_command, {"p": LOADER.format(**options)}) == {"p": "same"}
    assert real_command.answers["p"]["evidence"]["steps"] == 4 * options["epochs"]


def test_a_comparison_that_stalls_says_so(real_command):
    source = """
import threading
net = Linear(32, 32)
for step in range(5):
    if net(torch.ones(32)).grad_fn.__class__.__name__ == "ComparedBackward" and step == 2:
        threading.Event().wait()
"""
    assert compared(real_command, {"p": source}, constants="lockstep._PATIENCE_S = 5", status=3) == {"p": "unchecked"}
    assert re.search(r"stalled in step 4: .*p\.py:25", real_command.answers["p"]["summary"])


def test_what_has_grown_is_named_after_memory_runs_out(real_command):
    source = DEEP.format(fault="y + torch.ones(1 << 58).sum()").replace("100,", "3,")
    target, columns = real_command.write("p.py", PRELUDE + source), ("--torch", "1.13.0", "--vary", "env.PLANT=0,1")
    real_command("explain", target, *columns, "--only", "memory", *ON_THE_CPU, status=3)
    grown = real_command.read("run/explain.json")["memory_modules"][0]
    assert (grown["name"], grown["column_bytes"]) == ("9", pytest.approx(4 << 58))


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.1.2", "2.8.0"])
def test_an_update_is_compared_beside_a_compiled_model(real_command, release):
    source = """
net = nn.Sequential(nn.Linear(32, 32), nn.Tanh())
train(torch.compile(net, backend="aot_eager"), optimizer=torch.optim.AdamW(net.parameters(), 0.1, weight_decay=DECAY))
"""
    programs = {"doubled": "DECAY = 0.1 * (1 + PLANT)" + source, "equal": "DECAY = 0.1" + source}
    found = compared(real_command, programs, release=release)
    assert found == {"doubled": ("value", 1, "update", "0"), "equal": "same"}
    assert "forward and backward" in real_command.answers["equal"]["summary"]


@pytest.mark.slow
def test_sharded_parameters_are_compared(real_command):
    source = """
from torch.distributed.fsdp import fully_shard
from torch.distributed.device_mesh import init_device_mesh
torch.distributed.init_process_group("gloo")
mesh, net = init_device_mesh("cpu", (1,)), nn.Sequential(Linear(32, 32), nn.Tanh(), Linear(32, 32))
for each in (net[0], net[2], net):
    fully_shard(each, mesh=mesh)
train(net, optimizer=torch.optim.AdamW(net.parameters(), 0.01, betas=(BETA, 0.999)))
"""
    programs = {"beta": "BETA = 0.9 - 0.4 * PLANT" + source, "equal": "BETA = 0.9" + source}
    found = compared(real_command, programs, "--nproc", "1", release="2.8.0")
    assert found == {"beta": ("value", 2, "update", "0"), "equal": "same"}

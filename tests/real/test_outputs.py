"""What leaves a program, in the formats of real releases."""

import pytest

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(900)]
TRAINS = """
import json, logging, os, time, numpy as np, torch
from torch import nn
plant = os.environ.get("PLANT") == "1"
logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
print("torch", torch.__version__, "with", torch.get_num_threads(), "threads")
net = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 2))
optimizer, began = torch.optim.AdamW(net.parameters()), time.time()
schedule, log = torch.optim.lr_scheduler.StepLR(optimizer, 2), open("log.csv", "w")
for step in range(4):
    optimizer.zero_grad()
    out = net(torch.randn(8, 16))
    out.square().mean().backward()
    optimizer.step(), schedule.step()
    print(step, out.square().mean().item(), time.time() - began, sep=",", file=log)
scores = out.detach() * (1.02 if plant else 1)
"""
LINE = TRAINS.count("\n")


def compared(command, programs, *columns):
    targets = [command.write(f"{name}.py", TRAINS + text) for name, text in programs.items()]
    command("run", *targets, *columns, "--only", "result", "--threads", "1", "--device", "cpu", "--out", "run")
    results = command.read("run/results.json")
    answers = {each["case"]: each for each in results["answers"] if each["question"] == "result"}
    return answers, {each["case"]: each for each in results["divergences"] if each["kind"] != "random"}


def test_a_wrong_tensor_is_found_in_its_file(real_command):
    programs = {
        "saved": "torch.save({'net': net.state_dict(), 'scores': scores}, 'out.pt')",
        "arrays": "np.savez('out', steps=np.arange(4), scores=scores.numpy())",
    }
    _, found = compared(real_command, programs, "--torch", "2.4.0", "--vary", "env.PLANT=0,1")
    assert {name: [each[key] for key in ("phase", "path", "parameter", "line")] for name, each in found.items()} == {
        "saved": ["file", "out.pt", "scores", LINE],
        "arrays": ["file", "out.npz", "scores.npy", LINE],
    }
    assert [each["error"] for each in found.values()] == pytest.approx([0.02] * 2, rel=0.3)


def test_checkpoints_logs_and_print_options_are_the_same_across_releases(real_command):
    source = """
torch.set_printoptions(**(dict(precision=2, linewidth=30) if torch.__version__ < "2" else dict(precision=9)))
logging.info("scores %s after %.4f s", out, time.time() - began)
print(net, optimizer), print(optimizer, file=log)
states = {name: each.state_dict() for name, each in dict(net=net, optimizer=optimizer, schedule=schedule).items()}
torch.save({**states, "rng": torch.get_rng_state(), "torch": torch.__version__}, "checkpoint.pt")
torch.save(net, "whole.pt", _use_new_zipfile_serialization=False)
torch.jit.script(net).save("scripted.pt")
np.save("scores", scores.tolist())
"""
    answers, found = compared(real_command, {"p": source}, "--torch", "1.13.0,2.4.0")
    assert (answers["p"]["status"], found) == ("same", {}), answers["p"]["summary"]
    assert (answers["p"]["evidence"]["files"], answers["p"]["evidence"]["printed_lines"]) == (5, 1)


WRITERS = {
    "board": """
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter("logs") as writer:
    writer.add_scalar("score", {scores}.norm(), 4), writer.add_scalar("seconds", time.time() - began, 4)
""",
    "image": "from PIL import Image; Image.fromarray(({scores}.abs() * 150).byte().numpy()).save('out.png')",
    "dumped": "import joblib; joblib.dump(dict(scores={scores}.numpy()), 'out.joblib')",
    "table": "import pandas; pandas.DataFrame({scores}.numpy()).to_pickle('out.pkl')",
    "safe": "from safetensors.torch import save_file; save_file(dict(scores={scores}), 'out.safetensors')",
    "exported": """
head = nn.Linear(2, 8)
head.weight.data = {scores}
torch.export.save(torch.export.export(head, (torch.ones(2),)), "out.pt2")
""",
}


@pytest.mark.slow
@pytest.mark.parametrize(("scores", "status"), [("scores", "changed"), ("out.detach()", "same")])
def test_files_are_read_by_their_own_libraries(real_command, scores, status):
    packages = [f"--with={each}" for each in ("tensorboard", "pillow", "joblib", "pandas", "safetensors")]
    programs = {name: text.format(scores=scores) for name, text in WRITERS.items()}
    answers, found = compared(real_command, programs, "--torch", "2.4.0", "--vary", "env.PLANT=0,1", *packages)
    assert {name: each["status"] for name, each in answers.items()} == dict.fromkeys(WRITERS, status), answers
    if status == "same":
        assert {each["evidence"]["files"] for each in answers.values()} == {2}
    else:
        assert {(each["phase"], each["kind"]) for each in found.values()} == {("file", "value")}

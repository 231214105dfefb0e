"""`fix`, and the searches that it shares with `explain` and `bisect`, on real releases."""

import shutil
import subprocess
from pathlib import Path

import pytest

from fakes.releases import NEWEST, OLDEST, plain
from torchmatrix.jobs.fix.proposals.table import entries

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
UPGRADES = Path(__file__).parents[1] / "data/upgrades"
ON_THE_CPU = ("--threads", "1", "--device", "cpu", "--out", "run")


def patched(command, script, releases, only="result"):
    """Fixes a script, applies the patch, and gives fix.json."""
    command("fix", script.name, "--torch", releases, "--only", only, *ON_THE_CPU)
    subprocess.run(["patch", "-p1", "-i", "run/upgrade.patch"], cwd=command.folder, check=True)
    return command.read("run/fix.json")


def test_a_moved_name_is_taken_from_where_the_old_release_has_it(real_command):
    (script := real_command.folder / "train.py").write_text("from torch._six import inf\nprint(-inf)\n")
    found = patched(real_command, script, f"{OLDEST},2.4.0", "failure")
    assert found["verified"] and found["runs_on_base"]
    assert script.read_text() == "from math import inf\nprint(-inf)\n"


@pytest.mark.slow
def test_each_entry_of_the_table_computes_what_the_old_call_did(real_command):
    lines = ["import torch, torch.utils.checkpoint", "A = torch.tensor([[4, 1, 0.5], [1, 3, 0.25], [0.5, 0.25, 2]])"]
    lines += [f"print(({each.example}).detach().abs().mul(100).round().int().tolist())" for each in entries()]
    (script := real_command.folder / "train.py").write_text("\n".join(lines))
    before = plain(OLDEST, script)
    found = patched(real_command, script, f"{OLDEST},{NEWEST}")
    assert found["verified"] and not found["warnings"] and plain(NEWEST, script) == before
    reasons = {each["line"]: each["reason"] for each in found["edits"]}
    for line, each in enumerate(entries(), 3):
        assert (each.drops or each.reason) in reasons[line]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "releases", "added"),
    [
        ("three_blockers", f"2.4.0,{NEWEST}", ["add_safe_globals([argparse.Namespace])", "torch.amp.GradScaler("]),
        ("two_tasks", "1.13.0,2.4.0", ["zero_grad(set_to_none=False)"]),
        ("distance_bias", "1.13.0,2.1.2", ["with the attention fast path off"]),
    ],
)
def test_the_patch_runs_under_plain_python(real_command, monkeypatch, name, releases, added):
    monkeypatch.chdir(real_command.folder)
    script = Path(shutil.copy(UPGRADES / f"{name}.py", real_command.folder))
    assert patched(real_command, script, releases)["verified"]
    assert [each for each in added if each not in script.read_text()] == []
    assert "nan" not in plain(releases.partition(",")[2], script)


@pytest.mark.slow
def test_explain_names_the_learning_rate(real_command):
    flags = ("--torch", "2.6.0,2.8.0", "--only", "result", "--steps", "70", *ON_THE_CPU)
    real_command("explain", UPGRADES / "resume_decay.py", *flags)
    assert "The learning rate is 0.00729 in 2.8.0, and 0.006561" in real_command.read("run/explain.json")["answer"]


@pytest.mark.slow
def test_explain_finds_the_switch_that_avoids_an_error(real_command):
    real_command.write("torchmatrix.toml", '[columns.new]\ntorch = "2.4.0"\nenv = { ONEDNN_MAX_CPU_ISA = "AVX2" }\n')
    flags = ("--torch", "1.13.0,new", "--only", "failure", *ON_THE_CPU)
    real_command("explain", UPGRADES / "autocast_lstm.py", *flags, status=3)
    helped = [each["how"] for each in real_command.read("run/explain.json")["experiments"] if each["workaround"]]
    assert helped == ["torch.backends.mkldnn.enabled = False"]


@pytest.mark.slow
def test_bisect_names_a_release_for_each_error(real_command):
    ends = ("--good", "1.13.0", "--bad", "2.8.0", "--among", "2.1.2,2.6.0", "--for", "failure", "--no-explain")
    real_command("bisect", UPGRADES / "denoise_port.py", *ends, *ON_THE_CPU)
    (found,) = real_command.read("run/bisect.json")["cases"]
    assert [each["bad"] for each in found["steps"]] == ["2.1.2", "2.8.0"]
    assert "since 2.1.2 at denoise_port.py:14" in found["answer"]


@pytest.mark.slow
def test_exactly_the_classes_of_a_whole_model_are_allowed(real_command):
    lines = [
        "import torch",
        "torch.save(torch.nn.utils.weight_norm(torch.nn.Linear(2, 2)), 'm.pt')",
        "torch.load('m.pt')",
    ]
    (script := real_command.folder / "train.py").write_text("\n".join(lines))
    assert patched(real_command, script, f"2.4.0,{NEWEST}", "failure")["verified"]
    assert "add_safe_globals([torch.nn.Linear, WeightNorm])" in script.read_text()

"""The sweep on real releases."""

import re
import shlex
import subprocess
import sys

import pytest

from fakes.command import parts
from report.browsing import ATLAS, chromium, copied

pytestmark = pytest.mark.real

PROGRAM = """
    import torch

    class Lookup(torch.nn.Module):
        def forward(self, ids, x):
            return x.sum() + len(torch.unique(ids))

    model, ids, x = Lookup(), torch.randint(0, 1000, (50000,)), torch.randn(64, 64)
    for _ in range(20):
        model(ids, x)
"""


def test_a_known_slowdown_is_found_and_its_command_shows_it(real_command):
    output = real_command(
        "sweep", "-k", "torch.unique[int64,medium]", "-k", "torch.floor[float32,medium]", "--out", "run"
    )
    found = real_command.read("run/sweep.json")
    assert found["screened"] == 2
    assert [(f["operator"], f["good"], f["bad"]) for f in found["findings"]] == [("torch.unique", "1.13.0", "2.4.0")]
    words = shlex.split(re.search(r"by itself: torchmatrix (.*)", output)[1])
    real_command(*words, "--out", "again")
    assert parts(real_command.read("again/results.json"))["total"]["verdict"] == "slower"


@pytest.mark.slow
def test_a_programs_own_calls_tell_its_fastest_release(real_command):
    output = real_command("sweep", "--like", real_command.write("serve.py", PROGRAM), "--out", "run")
    found = real_command.read("run/sweep.json")
    assert found["findings"][0]["operator"] == "torch.unique"
    assert [each["verdict"] for each in found["totals"]] == [None, "slower"]
    assert "The calls of serve.py are fastest in 1.13.0." in output


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_release_runs_nearly_all_of_the_table_and_has_no_finding_against_itself(real_command):
    real_command("sweep", "--torch", "2.4.0,2.4.0", "--out", "run")
    found = real_command.read("run/sweep.json")
    assert found["findings"] == found["troubles"] == []
    assert found["lacking"] < found["screened"] / 100


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_commands_copied_from_the_atlas_measure_their_findings(real_command):
    """One pair, since each release takes gigabytes. Whether a finding repeats depends on the CPU."""
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.goto((ATLAS / "report.html").as_uri() + "#from=2.6.0&to=2.8.0")
        page.evaluate("document.querySelectorAll('.case').forEach(each => each.open = true)")
        offered = page.locator(".case .command:visible").all()
        sample = [copied(each) for each in offered[:: len(offered) // 6]]
    assert len(set(sample)) >= 6
    for number, command in enumerate(sample):
        script = f'torchmatrix() {{ "$0" -m torchmatrix "$@" --out {number} --threshold 50; }}\n{command}'
        done = subprocess.run(
            ["sh", "-c", script, sys.executable], cwd=real_command.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        total = parts(real_command.read(f"{number}/results.json"))["total"]
        assert (total["base"], total["column"], total["ratio"] > 0) == ("2.6.0", "2.8.0", True), command

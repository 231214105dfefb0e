"""Ordinary tests on real releases: their modules' results, and the release that breaks one."""

import pytest

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(1800)]
MODELS = """
    import os, pytest, torch
    from torch import nn
    FAULT = os.environ["SIDE"] == "b"

    class Scale(nn.Module):
        def __init__(self, by):
            super().__init__()
            self.by = 1 + by * FAULT

        def forward(self, x):
            return x * self.by

    class Normal(nn.Sequential):
        def forward(self, x):
            return torch.distributions.Normal(super().forward(x), 1)

    class Noise(nn.Module):
        def forward(self, x):
            return x + torch.rand(1 + FAULT, 4)[-1]

    class Chaos(nn.Module):
        def forward(self, x):
            return (x * (1 + 1e-7 * FAULT) * 1e5).sin()

    def test_seeds_itself():
        torch.seed()

    @pytest.mark.parametrize("rows", [1, 2, 300])
    def test_wrong(rows):
        nn.Sequential(nn.Linear(4, 4), Scale(0.01), nn.Tanh())(torch.randn(rows, 4))

    def test_distribution():
        Normal(Scale(0.01))(torch.randn(4))

    def test_rounding():
        nn.Sequential(nn.Linear(4, 4), Scale(1e-6))(torch.randn(2, 4))

    def test_other_inputs():
        nn.Tanh()(torch.ones(4) * (1 + FAULT))

    def test_draws():
        Noise()(torch.ones(4))

    def test_sensitive():
        Chaos()(torch.randn(16))

    def test_no_module():
        assert torch.ones(2).sum() == 2

    def test_refuses():
        with pytest.raises(RuntimeError):
            nn.Linear(4, 4)(torch.ones(3))

    def test_scripted():
        torch.jit.script(nn.Linear(4, 4))(torch.ones(4))

    def test_not_disturbed():
        layer = nn.Linear(4, 4)
        torch.vmap(layer)(torch.ones(2, 4))
        nn.Linear(4, 4, device="meta")(torch.ones(4, device="meta"))
        with torch.profiler.profile() as seen:
            layer(torch.ones(4))
        assert "aten::min" not in {each.name for each in seen.events()}
"""
CHECKPOINTS = """
    import argparse, pytest, torch

    @pytest.mark.parametrize("size", range(3))
    def test_resumes(tmp_path, size):
        torch.save(argparse.Namespace(size=size), tmp_path / "last.pt")
        assert torch.load(tmp_path / "last.pt").size == size
"""


def test_the_results_of_the_modules_that_tests_call(real_command):
    results = real_command.run(real_command.write("test_models.py", MODELS), "--fail-on", "result", status=1)
    found = {(each["case"].partition(".")[2], each["question"]): each for each in results["answers"]}
    assert {each["status"] for (_, question), each in found.items() if question == "failure"} == {"same"}
    assert {name: each["status"] for (name, question), each in found.items() if question == "result"} == {
        **dict.fromkeys(["test_wrong[1]", "test_wrong[2]", "test_wrong[300]", "test_distribution"], "changed"),
        **dict.fromkeys(["test_rounding", "test_scripted"], "same"),
        **dict.fromkeys(["test_other_inputs", "test_draws", "test_sensitive", "test_not_disturbed"], "unchecked"),
    }
    assert [(each["cause"], len(each["cases"])) for each in results["groups"]] == [("Scale", 4)]
    assert [each["module"] for each in results["divergences"]] == ["1", "1", "1", "0"]


def test_a_bisection_of_one_test_seeks_its_failure(real_command):
    real_command.write("test_saving.py", CHECKPOINTS)
    ends = ("--good", "2.4.0", "--bad", "2.8.0", "--among", "2.5.1,2.6.0")
    said = real_command("bisect", "test_saving.py::test_resumes[1]", *ends, "--out", "run")
    (step,) = real_command.read("run/bisect.json")["steps"]
    assert (step["good"], step["bad"]) == ("2.5.1", "2.6.0")
    assert "weights_only=False" in said

"""A server's models, on real releases."""

import pytest

from fakes.served import answer, served

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
MODEL = """
{seed}
net = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.LayerNorm(32, eps={eps}), {last}, torch.nn.Linear(32, 4))

def respond(n):
    with torch.no_grad():
        return {{"id": uuid.uuid4().hex, "out": net(torch.full((2, 8), n / 7)){out}}}
"""


def result(command, status=0, releases="2.4.0", **model):
    model = {"seed": "torch.manual_seed(0)", "eps": "1e-5", "last": "torch.nn.ReLU()", "out": ".tolist()"} | model
    columns = ["--torch", releases, *["--vary", "env.SIDE=a,b"] * ("," not in releases)]
    arguments = served(command, MODEL.format(**model), threads=3)
    command("run", *arguments, *columns, "--only", "result", "--threads", "1", "--out", "run", status=status)
    results = command.read("run/results.json")
    return answer(results, "result"), results["divergences"]


def test_a_changed_layer_is_named_though_the_responses_hide_it(real_command):
    found, (first,) = result(real_command, eps="1e-2 if SIDE == 'b' else 1e-5", out=".numel()")
    assert (found["status"], first["phase"], first["module"]) == ("changed", "forward", "1")


@pytest.mark.slow
def test_rounding_between_releases_is_no_change(real_command):
    found, _ = result(real_command, releases="1.13.0,2.4.0", seed="")
    assert (found["status"], found["evidence"]) == ("same", {"steps": 20, "modules": 1, "of_modules": 1})


@pytest.mark.slow
def test_a_model_that_does_not_repeat_itself_earns_no_same(real_command):
    found, _ = result(real_command, status=3, seed="torch.seed()", last="torch.nn.Dropout()")
    assert found["status"] == "unchecked" and "varies in the baseline itself" in found["summary"]


@pytest.mark.slow
def test_fix_edits_the_line_on_which_a_handler_fails(real_command):
    body = """
    torch.save(argparse.Namespace(scale=2.5), "args.pt")
    def respond(n):
        return n * torch.load("args.pt").scale
    """
    options = ("--torch", "2.4.0,2.16.0", "--only", "failure", "--threads", "1", "--out", "run")
    arguments = served(real_command, body, requests=3)
    real_command.write("server.py", "import argparse\n" + (real_command.folder / "server.py").read_text())
    real_command("fix", *arguments, *options)
    fixed = real_command.read("run/fix.json")
    assert fixed["verified"] and [each["line"] for each in fixed["edits"]] == [8]

"""The five questions on the newest release, whose private parts change most."""

import pytest

from fakes.command import answers
from fakes.releases import NEWEST

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
PROGRAM = """
    import itertools, os, time, warnings, torch
    from torch import nn
    FAULT = os.environ["SIDE"] == "b"

    class Head(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (1.01 if FAULT else 1)

    @torch.compile(backend="eager")
    def loss_of(y, mode):
        if mode == "never":
            y = y + 1
        return y.square().mean()

    model = nn.Sequential(nn.Linear(16, 16), nn.Dropout(), Head(16, 4))
    optimizer = torch.optim.AdamW(model.parameters())
    held = torch.ones(20_000_000 if FAULT else 1)
    if FAULT:
        warnings.warn("going away", FutureWarning)
        with torch._logging.hide_warnings():
            warnings.warn("no user sees this")
    for step in itertools.count():
        optimizer.zero_grad()
        loss_of(model(torch.randn(8, 16)), str(min(step, 2) * FAULT)).backward()
        optimizer.step()
        time.sleep(0.1 if FAULT else 0.01)
"""


def test_each_question_finds_its_planted_fault(real_command):
    real_command.spec = NEWEST
    results = real_command.run(
        real_command.write("p.py", PROGRAM), "--steps", "12", "--threads", "1", "--device", "cpu"
    )
    assert real_command.records("gap") == []
    assert {name: each["status"] for name, each in answers(results).items()} == {
        "failure": "same",
        **dict.fromkeys(("result", "compile", "memory", "time"), "changed"),
    }
    assert [(each["category"], each["line"]) for each in results["new_warnings"]] == [("FutureWarning", 19)]
    assert [results["divergences"][0][name] for name in ("step", "phase", "module")] == [1, "forward", "2"]
    assert [
        (each["graphs"], [(r["line"], r["count"]) for r in each["recompiles"]]) for each in results["compiles"]
    ] == [
        (1, []),
        (3, [(11, 2)]),
    ]
    assert results["memory"][0]["column_bytes"] - results["memory"][0]["base_bytes"] == pytest.approx(80e6, rel=0.1)
    assert answers(results)["time"]["is_worse"]

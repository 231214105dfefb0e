"""Where a changed result is said to be, on a real release."""

import pytest

from fakes.layers import PRELUDE, compared

pytestmark = pytest.mark.real
LOOP = """
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for step in range(6):
    y = net(torch.ones(2, 4))
    loss = {}
    loss.backward()
    optimizer.step()
"""
PROGRAMS = {
    "loss": LOOP.format("y.sum() * (1 + PLANT)"),
    "gradient": LOOP.format("Off.apply(y, 1.0 + PLANT).sum()"),
    "short": """
class Late(nn.Module):
    def forward(self, x, step):
        return x * (1 + PLANT * (step == 2))
net = nn.ModuleDict({"late": Late()})
for step in range(3):
    net["late"](torch.ones(4), step)
""",
}


def test_a_change_has_its_line_and_a_true_sentence(real_command):
    compared(real_command, PROGRAMS)
    said = {case: answer["summary"] for case, answer in real_command.answers.items()}
    assert said["loss"].startswith("In the forward pass of step 1, the loss differs")
    assert said["gradient"].startswith("In the backward pass of step 1, the code outside the model differs")
    assert said["short"].startswith("In its call 3, ")
    quoted = {each["case"]: (each["line"], each["text"]) for each in real_command.read("run/quotes.json")["quotes"]}
    backward = (PRELUDE.count("\n") + 6, "loss.backward()")
    assert quoted == {
        "loss": backward,
        "gradient": backward,
        "short": (backward[0], 'net["late"](torch.ones(4), step)'),
    }

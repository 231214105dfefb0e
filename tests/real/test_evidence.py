"""A wrong value is found by whichever way it is computed, and a remedy is offered only where it was seen to work."""

import pytest

from fakes.layers import FAULTS, ON_THE_CPU, compared, with_constants

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
SCORER = """
import threading, time, types
from concurrent.futures import ThreadPoolExecutor
SCALE = 1.05 if PLANT else 1
class Scorer(nn.Linear):
    def forward(self, x):
        return {returned}
scorer, inputs = Scorer(32, 2), [torch.randn(4, 32) for _ in range(6)]
"""
SCALED, PLAIN = (SCORER.format(returned=f"super().forward(x){each}") for each in (" * SCALE", ""))
POOL = """
def score(at):
    time.sleep(0.02 * (at if PLANT else 5 - at))
    with torch.no_grad():
        scorer(inputs[at])
with ThreadPoolExecutor(6) as pool:
    list(pool.map(score, range(6)))
"""
IN_THREADS = """
with ThreadPoolExecutor(2) as pool:
    both = threading.Barrier({0})
    list(pool.map(lambda _: both.wait() * 0 or train(scorer), range({0})))
"""
EACH = "for x in inputs:\n    scorer{}(x)"
WRONG = {
    "forward": SCALED + EACH.format(".forward"),
    "pool": SCALED + POOL,
    "pool_of_processes": SCALED + POOL.replace("ThreadPoolExecutor(6)", "torch.multiprocessing.Pool(3)"),
    "namespace": SCORER.format(returned="types.SimpleNamespace(y=super().forward(x) * SCALE)") + EACH.format(""),
    "as_lists": SCORER.format(returned="(super().forward(x) * SCALE).tolist()") + EACH.format(""),
}
OTHERS = {
    "other_order": PLAIN + POOL,
    "other_process": PLAIN + POOL.replace("ThreadPoolExecutor(6)", "torch.multiprocessing.Pool(3)"),
    "scripted": PLAIN.replace("super().forward(x)", "F.linear(x, self.weight)")
    + "scorer = torch.jit.script(scorer)\n"
    + EACH.format(""),
    "trains_in_a_thread": PLAIN + IN_THREADS.format(1),
    "wrong_in_a_thread": SCALED + IN_THREADS.format(1),
    "trains_in_two": PLAIN + IN_THREADS.format(2),
    "unreadable": SCORER.format(returned="iter(super().forward(x) * SCALE)") + EACH.format(""),
    "through_data": """
net = nn.Linear(2100, 2100)
for step in range(5):
    net(torch.ones(2100))
    net.weight.data.mul_(1 - 1e-3 * (1.05 if PLANT else 1))
""",
}
DRAWS = """
NEW = torch.__version__ >= "2"
net = nn.Sequential(nn.Linear(8, 50))
for step in range(5):
    logits = net(torch.empty(200, 8).exponential_())
    print({draw}.float().mean().item())
"""


def test_a_models_result_is_compared_however_it_is_called_and_returned(real_command):
    found = compared(real_command, WRONG | OTHERS)
    assert found == dict.fromkeys(WRONG, ("value", 1, "forward", "")) | {
        "other_order": "same",
        "other_process": "same",
        "scripted": "same",
        "trains_in_a_thread": "same",
        "wrong_in_a_thread": ("value", 1, "forward", ""),
        "trains_in_two": "unchecked",
        "unreadable": "unchecked",
        "through_data": ("value", 2, "update", ""),
    }


def test_sharing_a_draw_does_not_hide_what_it_is_drawn_from(real_command):
    real_command.variables["PLANT"] = "0"
    draws = {
        "equal": "torch.multinomial(logits.softmax(1), 1)",
        "probabilities": "torch.multinomial((logits * (1.05 if NEW else 1)).softmax(1), 1)",
        "bounds": "torch.randint(51 if NEW else 50, (20,))",
    }
    found = compared(
        real_command, {name: DRAWS.format(draw=each) for name, each in draws.items()}, release="1.13.0,2.4.0"
    )
    assert (found["equal"], found["probabilities"], found["bounds"][0]) == (
        "same",
        ("value", 2, "forward", None),  # a step ends with the model's call
        "text",
    )


@pytest.mark.slow
def test_a_change_after_the_last_update_gets_its_step_and_no_idle_remedy(real_command):
    real_command("explain", FAULTS / "swa_eval.py", "--torch", "1.13.0,2.1.2", "--only", "result", *ON_THE_CPU)
    found = real_command.read("run/explain.json")
    assert found["divergence"]["step"] == 300 and "At the start" not in found["answer"]
    assert found["experiments"] and not any(each["workaround"] for each in found["experiments"])


def test_a_remedy_must_reach_the_place_that_differed(real_command):
    source = """
        import torch
        net, late = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for step in range(6):
            optimizer.zero_grad()
            net(torch.ones(4)).sum().backward()
            optimizer.step()
        late.bias.data += torch.__version__ >= "2"
        late(torch.ones(4))
    """
    with_constants(real_command, "explaining._MOST_TRIED = 1")
    real_command("explain", real_command.write("p.py", source), "--only", "result", *ON_THE_CPU)
    found = real_command.read("run/explain.json")
    assert (found["divergence"]["phase"], found["divergence"]["step"]) == ("start", 6)
    assert found["experiments"][0]["how"].startswith("set_to_none=False")
    assert not any(each["workaround"] for each in found["experiments"])

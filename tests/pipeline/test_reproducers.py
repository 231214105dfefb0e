"""A reproducer is kept only if it shows the change in both columns, and each question's gets a file of its own."""

from types import SimpleNamespace

import pytest

from fakes.world import World
from torchmatrix.jobs.explain.job import explain
from torchmatrix.model.columns import Column
from torchmatrix.questions.answering import ALL
from torchmatrix.questions.base import Reproducer
from torchmatrix.questions.memory import remedy
from torchmatrix.questions.result import reproducing

CALL = {"operator": "torch.exp", "set_up": ["x = torch.ones(4)"], "call": "torch.exp(x)"}
CALL |= {"contexts": [], "backward": "", "settings": {}}
PAIR = SimpleNamespace(sides=("a", "b"))


def lab_that_prints(*printed):
    def ask(side, task):
        compile(task["code"], "reproducer.py", "exec")
        return {"printed": printed[side == "b"]}

    return SimpleNamespace(device="cpu", column=lambda name: Column(id=name, spec=name), ask=ask)


@pytest.mark.parametrize(
    ("after", "shows"),
    [("80.0 MiB", "calls torch.exp alone: a peak of 80.0 MiB, not 10.0 MiB."), ("13.0 MiB", None), ("Error", None)],
)
def test_a_peak_must_show(after, shows):
    made = remedy.reproduced(lab_that_prints("a peak of 10.0 MiB", after), PAIR, CALL, CALL, on_device=False)
    assert (made and made.shows) == shows


@pytest.mark.parametrize(
    ("figures", "shows"),
    [
        ((4, 5, 1e-3), "shows it with torch alone: 1.0e-3 from float64, not 1.0e-7."),
        ((4, 6, 1e-7), "shows it with torch alone: a norm of 6, not 5."),
        ((4, "nan", 1e-7), "shows it with torch alone: a norm of nan, not 5."),
        ((4, 5.0001, 2e-7), None),
        ((3, 6, 1e-7), None),  # the columns drew other inputs
    ],
)
def test_a_result_must_show(figures, shows):
    lab = lab_that_prints(*("inputs {}, result {}, {} from float64".format(*each) for each in ((4, 5, 1e-7), figures)))
    made = reproducing.reproduced(lab, PAIR, CALL, CALL, "forward")
    assert (made and made.shows) == shows


def test_a_second_questions_reproducer_is_named_for_it(tmp_path, monkeypatch):
    for name in ("result", "memory"):
        made = Reproducer(f"# {name}", f"shows the {name}.")
        monkeypatch.setattr(ALL[name], "explain", lambda *_, made=made: {"reproducer": made})
    world = World(tmp_path, ["a", "b"], work=lambda _: 1e-4)
    world.output, world.host_bytes = (lambda _, column: column), (lambda _, column: 10**9 * (column == "b"))
    found = explain(world.plan("explain", only=("result", "memory"))).findings.explanation
    assert found.reproducer_for == "result"
    assert (
        "reproducer.py shows the result." in found.answer and "reproducer_memory.py shows the memory." in found.answer
    )
    written = {path.name: path.read_text() for path in (tmp_path / "run").glob("reproducer*")}
    assert written == {"reproducer.py": "# result", "reproducer_memory.py": "# memory"}

"""The stream of events on real releases, with and without torch.compile."""

import json
import textwrap
from pathlib import Path

import pytest

import torchmatrix
from fakes.releases import plain

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
PROGRAM = """
    import json, sys
    sys.path.append({root!r})
    from torchmatrix.worker import events, patches
    heard, graphs = [], []

    def listen(name):
        def subscriber(call):
            yield
            heard.append(name)
        getattr(events, name).subscribe(subscriber, needed_by=["result"])

    for name in ("MODULE_CALL", "BACKWARD", "OPTIMIZER_STEP", "COMPILED_CALL"):
        listen(name)
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step(forward):
        heard.clear()
        forward(torch.ones(2)).sum().backward()
        optimizer.step()
        return list(heard)

    eager = step(model)
    forward = torch.compile(lambda x: model(x), backend=lambda graph, _: graphs.append(graph) or graph.forward)
    print(json.dumps([eager, [step(forward) for _ in range(3)][-1], len(graphs), patches.gaps()]))
"""


@pytest.mark.parametrize(
    "release", ["2.4.0", *(pytest.param(each, marks=pytest.mark.slow) for each in ("2.1.2", "2.16.0"))]
)
def test_events_survive_a_compilation_and_add_no_graph(tmp_path, release):
    script = tmp_path / "p.py"
    script.write_text(textwrap.dedent(PROGRAM.format(root=str(Path(torchmatrix.__file__).parents[1]))))
    eager, compiled, graphs, gaps = json.loads(plain(release, script))
    assert eager == [*["MODULE_CALL"] * 3, "BACKWARD", "OPTIMIZER_STEP"]
    assert compiled[-3:] == ["COMPILED_CALL", "BACKWARD", "OPTIMIZER_STEP"]
    assert (graphs, gaps) == (1, {})

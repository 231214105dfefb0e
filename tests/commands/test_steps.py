"""What counts as a program's step, and how a program may end, on a simulated torch."""

import pytest

from fakes.command import answers, cells, parts
from torchmatrix.measure.workers.cores import usable_cores

HEAD = """
    import itertools, os, time, torch
    b = os.getenv("SIDE") == "b"
    class Model(torch.nn.Module):
        def forward(self, *_):
            torch.spin(0.001)
    model = Model()
"""
TWO_PHASES = """
    optimizer = torch.optim.SGD()
    for _ in range(30):
        optimizer.step()
    while True:
        model()
        time.sleep(0.003 * b)
"""
MORE_CALLS = """
    while True:
        for _ in range(2 + 4 * b):
            model()
"""
ONE_GROUP_AT_A_TIME = """
    optimizer, groups = torch.optim.SGD(), [{"params": [object()]} for _ in range(3)]
    for step in itertools.count():
        torch.spin(0.003 * (1 + 2 * b))
        for group in groups:
            optimizer.param_groups = [group]
            optimizer.step()
"""
ASYNC = """
    import asyncio
    async def serve():
        while True:
            model()
            await asyncio.sleep(0.001 + 0.004 * b)
    asyncio.run(serve())
"""
GRAPH = """
    graph = torch.cuda.CUDAGraph()
    torch.launch(0)
    with torch.cuda.graph(graph):
        for _ in range(3):
            model()
    for _ in itertools.count():
        graph.replay(0.001 * (1 + 2 * b))
"""


@pytest.mark.parametrize(
    "body",
    [
        TWO_PHASES,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (MORE_CALLS, ONE_GROUP_AT_A_TIME, ASYNC, GRAPH)),
    ],
    ids=["phases", "calls", "groups", "async", "graph"],
)
def test_a_step_is_one_pass_of_the_programs_own_loop(command, body):
    target = command.write("p.py", HEAD + body)
    results = command.run(target, "--only", "time", "--timeout", "4", "--fail-on", "slower", status=1)
    (step,) = (each for each in cells(results, 0)["p"]["parts"] if each["name"] == "step")
    assert parts(results)["step"]["ratio"] > 2
    assert body is not ONE_GROUP_AT_A_TIME or step["seconds"] >= 0.003


@pytest.mark.slow
def test_a_rare_long_step_counts_from_the_first_round_and_is_shown_apart(command):
    body = """
    optimizer = torch.optim.SGD()
    for step in itertools.count(1):
        time.sleep(0.002 + (0.1 + 0.3 * b) * (step % 20 == 0))
        optimizer.step()
    """
    results = command.run(command.write("p.py", HEAD + body), "--only", "time", "--timeout", "6")
    assert parts(results)["step"]["round_ratios"][0] > 2
    assert "a typical step takes" in command.output


def test_a_child_that_is_never_joined_is_waited_for(command):
    source = """
        import multiprocessing, os, signal, time
        def work():
            time.sleep(0.2)
            if os.environ["SIDE"] == "b":
                signal.raise_signal(signal.SIGSEGV)
        multiprocessing.Process(target=work).start()
    """
    results = command.run(command.write("p.py", source), status=3)
    assert "SIGSEGV" in cells(results)["p"]["message"]


def test_a_program_that_replaces_itself_is_told_its_line(command):
    results = command.run(command.write("p.py", "import os, sys\nos.execv(sys.executable, ['python', '-V'])"), status=3)
    assert cells(results)["p"]["line"] == 2 and "SIGKILL" not in command.output


def test_a_failing_unit_test_is_named_with_its_line(command):
    source = """
        import os, unittest
        class Restore(unittest.TestCase):
            def test_same(self):
                self.assertEqual(os.environ["SIDE"], "a")
        unittest.main()
    """
    results = command.run(command.write("p.py", source), "--only", "failure", status=3)
    assert cells(results)["p"]["line"] == 4 and "FAIL: test_same" in answers(results)["failure"]["summary"]


def test_ranks_have_torchruns_variables_and_none_has_work_queued_during_a_pause(command):
    source = """
        import os, time, torch
        assert open("/proc/self/environ").read().count("OMP_NUM_THREADS=1") == 1
        assert (os.environ["TORCHELASTIC_RESTART_COUNT"], os.environ["ROLE_NAME"]) == ("0", "default")
        optimizer = torch.optim.SGD()
        log = os.open("queued", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        while True:
            torch.launch(0.004)
            if os.environ["RANK"] == "0":
                time.sleep(0.004)
            optimizer.step()
            if os.environ["RANK"] == "1":
                os.write(log, b"%d" % (not torch.queued()))
    """
    command.variables.pop("OMP_NUM_THREADS", None)
    command.run(command.write("p.py", source), "--nproc", "2", "--steps", "40", "--only", "time", "--in-place")
    assert (command.folder / "queued").read_text().count("1") >= len(command.rounds()) > 0


@pytest.mark.slow
def test_a_long_evaluation_before_the_first_update_is_not_the_step(command):
    body = """
    optimizer = torch.optim.SGD()
    for _ in range(650):
        model()
        time.sleep(0.004)
    while True:
        time.sleep(0.06)
        optimizer.step()
    """
    results = command.run(command.write("p.py", HEAD + body), "--only", "failure", "--steps", "10")
    assert "optimizer" in results["cases"][0]["steps"]["boundary"]


@pytest.mark.skipif(usable_cores() < 2, reason="needs a core for each column")
@pytest.mark.slow
def test_columns_start_side_by_side_once_their_startup_is_timed(command):
    target = command.write("p.py", HEAD + MORE_CALLS)
    command.run(target, "--only", "time", "--steps", "20", "--threads", "1")
    timed = [
        all(each["parts"]["startup"]["seconds"] for each in round_["samples"].values()) for round_ in command.rounds()
    ]
    assert timed[:3] == [True, False, False]

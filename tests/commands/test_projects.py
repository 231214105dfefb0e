"""The user's own project, and the benchmarks that it already has."""

import pytest

from fakes.command import cells, parts
from fakes.projects import git, totals, with_pytest

PYPROJECT = '[project]\nname = "mine"\nversion = "1.5"\n'
PACKAGE = """
    import os, torch
    COST = {cost}
    def work(size=1):
        torch.spin(size * COST * (3 if os.getenv("SIDE") == "b" else 1))
        return size
"""
TESTS = """
    import pytest, torch
    from mine import work

    @pytest.mark.parametrize("size", [1, pytest.param(2, marks=pytest.mark.skip(reason="too large"))])
    def test_called(benchmark, size, one):
        assert benchmark(work, size=size) == one

    class TestGroup:
        def test_decorated(self, benchmark):
            @benchmark
            def flat():
                torch.spin(0.001)

    def test_pedantic(benchmark):
        benchmark.pedantic(lambda items: work(items.pop()), setup=lambda: (([1],), {}), rounds=3)

    def test_wrong(benchmark):
        assert benchmark(work) == 2

    def test_no_benchmark():
        assert False
"""
SUITE = """
    import torch
    from mine import work

    class Sizes:
        params, param_names = ([1, 2], ["x"]), ["size", "kind"]

        def setup_cache(self):
            open("cached", "w").write("7")
            return {"scale": 1}

        def setup(self, cache, size, kind):
            if size == 2:
                raise NotImplementedError("too large")
            self.ready = open("cached").read() == "7"

        def time_work(self, cache, size, kind):
            assert self.ready
            work(size * cache["scale"])

        def track_count(self, *_):
            return 1

    class Consumes:
        number = 1

        def setup(self):
            self.items = [1]

        def peakmem_pop(self):
            torch.spin(0.001 * self.items.pop())
"""
RANKS = """
    import os, socket, time, torch
    address, optimizer = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), torch.optim.SGD()
    assert os.environ["WORLD_SIZE"] == "2"
    if os.environ["RANK"] == "0":
        peer = socket.create_server(address).accept()[0]
    else:
        time.sleep(0.05)
        peer = socket.create_connection(address)
        assert os.environ["SIDE"] != "c"
    while True:
        if os.environ["LOCAL_RANK"] == "1":
            torch.spin(0.002 * (3 if os.environ["SIDE"] == "b" else 1))
        peer.send(b"x"), peer.recv(1)
        optimizer.step()
"""


@pytest.fixture
def project(command):
    command.write("pyproject.toml", PYPROJECT)
    command.write("src/mine/__init__.py", PACKAGE.format(cost=0.001))
    return command


def test_pytest_benchmarks(project):
    with_pytest(project)
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef one():\n    return 1")
    project.write("tests/test_speed.py", TESTS)
    results = project.run("tests", "--project", ".", status=3)
    assert totals(results) == {
        "test_speed.test_called[1]": "slower",
        "test_speed.TestGroup.test_decorated": "same",
        "test_speed.test_pedantic": "slower",
    }
    ended = {name: (cell["status"], cell["message"][:24]) for name, cell in cells(results).items() if cell["message"]}
    assert ended == {
        "test_called[2]": ("skipped", "too large"),
        "test_wrong": ("failed", "AssertionError: assert 1"),
        "test_no_benchmark": ("failed", "AssertionError: assert F"),
    }
    left = {path for pattern in ("__pycache__", ".*_cache", ".benchmarks") for path in project.folder.rglob(pattern)}
    assert left <= {project.folder / "tools/__pycache__"}  # this test's own, which the controller loads too


def test_a_test_without_the_fixture_has_its_body_timed_on_request(project):
    with_pytest(project)
    project.write("test_plain.py", "from mine import work\ndef test_one(tmp_path): work()\ndef test_two(): work()")
    timed = project.run("test_plain.py::test_one", "--with", ".", "--only", "time")
    assert totals(timed) == {"test_plain.test_one": "slower"}
    assert "did you mean 'test_one'" in project("run", "test_plain.py::test_ones", status=2)


def test_an_asv_suite(project):
    project.write("asv.conf.json", '{\n // a comment\n "benchmark_dir": "speed",\n}')
    project.write("speed/__init__.py", "")
    project.write("speed/suite.py", SUITE)
    results = project.run("asv.conf.json", "--project", ".")
    assert totals(results) == {"suite.Sizes.time_work[size=1,kind=x]": "slower", "suite.Consumes.peakmem_pop": "same"}
    assert cells(results)["Sizes.time_work[size=2,kind=x]"]["status"] == "skipped"
    assert "suite.Sizes.track_count" in project.output
    assert not (project.folder / "cached").exists()


def test_a_module_is_a_program(project):
    source = """
        import importlib.metadata, sys
        from . import work
        assert (__name__, sys.argv[1:], importlib.metadata.version("mine")) == ("__main__", ["-x"], "1.5")
        work(20)
    """
    project.write("src/mine/report.py", source)
    assert totals(project.run("-m", "mine.report", "--args", "-x", "--project", ".")) == {"mine.report": "slower"}
    assert "no module mine.missing" in project("run", "-m", "mine.missing", "--project", ".", status=2)


def test_a_statement(command):
    setup = "import os\ncost, calls = 0.001 * (1 + 2 * (os.getenv('SIDE') == 'b')), 0"
    assert totals(command.run("-c", "calls += 1; torch.spin(cost)", "--setup", setup)) == {"statement": "slower"}
    assert "-c, line 1 is not valid Python" in command("run", "-c", "torch.ones(", status=2)


@pytest.mark.slow
def test_ranks_take_turns_together(command):
    results = command.run(command.write("ddp.py", RANKS), "--nproc", "2", "--steps", "40")
    assert parts(results)["step"]["verdict"] == "slower"
    assert "in process 1" in command(
        "run", "ddp.py", "--nproc", "2", "--torch", command.spec, "--vary", "env.SIDE=c", status=3
    )
    assert command.survivors() == []


@pytest.mark.parametrize("root", ["src/", pytest.param("", marks=pytest.mark.slow)])
def test_commits_are_compared_without_touching_the_checkout(command, root):
    command.write("pyproject.toml", PYPROJECT)
    command.write(".gitignore", "run")
    git(command.folder, "init")
    for cost in (0.04, 0.08):
        command.write(f"{root}mine/__init__.py", PACKAGE.format(cost=cost))
        git(command.folder, "add", "-A")
        git(command.folder, "commit", "-m", "cost")
    command.write(f"{root}mine/__init__.py", PACKAGE.format(cost=0.16))
    command.write("job.py", "import mine\nmine.work()")
    before = git(command.folder, "status", "--porcelain"), git(command.folder, "reflog")
    flags = ("--torch", command.spec, "--threshold", "30", "--out", "run")
    command("run", "job.py", "--vary", "git=HEAD~1,HEAD,.", *flags)
    results = command.read("run/results.json")
    ratios = [
        each["ratio"] for each in results["comparisons"] if each["part"] == "total" and each["against"] != "previous"
    ]
    assert ratios == pytest.approx([2, 4], rel=0.2)
    assert (git(command.folder, "status", "--porcelain"), git(command.folder, "reflog")) == before
    assert git(command.folder, "rev-parse", "HEAD")[:12] in " ".join(results["options"])
    assert "'nowhere' is no commit" in command("run", "job.py", "--vary", "git=nowhere,HEAD", *flags, status=2)


def test_the_users_own_package_is_never_looked_for_on_an_index(project):
    message = cells(project.run(project.write("job.py", "import mine\nmine.work()"), status=3))["job"]["message"]
    assert message.endswith("make it importable with --project .")

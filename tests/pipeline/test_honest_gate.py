"""The gate never passes what it cannot vouch for, and nothing stored or configured is dropped in silence."""

import pytest
from click.testing import CliRunner

from fakes.world import World, tripped, verdicts
from torchmatrix.cli import torchmatrix
from torchmatrix.config import load_settings
from torchmatrix.config.settings import Accepted, Settings
from torchmatrix.envs.plan.extras import read_requirements
from torchmatrix.errors import InputError
from torchmatrix.loading import load_findings
from torchmatrix.report.formats import render
from torchmatrix.report.gate import gate
from torchmatrix.targets.selection import Targets


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return World(tmp_path, ["a", "b"], flat=lambda _: 1e-4, slow=lambda column: 2e-4 if column == "b" else 1e-4)


@pytest.mark.parametrize(("rounds", "words"), [(1, "No round was timed"), (3, "which is unconfirmed")])
def test_a_spent_budget_is_no_green_gate(world, rounds, words):
    world.end_the_budget_after(rounds)
    findings = world.findings()
    results, (flat, doubt) = findings.results, gate(findings, ["slower"]).doubts
    assert flat.startswith("fake.flat") and "which is unconfirmed" in flat  # too few rounds for an interval
    assert (doubt.startswith("fake.slow"), words in doubt, tripped(results, ["slower"])) == (True, True, [])
    assert len(tripped(results, ["undecided"])) == 2
    assert 'errors="2"' in render("junit", [load_findings(world.folder / "run")])


def test_a_pattern_that_matches_nothing_is_named(world):
    results = world.run(thresholds_percent={"fake.flta": 5}, accepted=(Accepted(case="*", column="z", reason="r"),))
    assert results.warnings == (
        "The threshold pattern 'fake.flta' matches no case of this run.",
        "The accepted pattern 'z' matches no column of this run.",
    )


def test_an_acceptance_added_later_applies_without_measuring(world):
    assert tripped(world.run(), ["slower"])
    (world.folder / "torchmatrix.toml").write_text('threshold = 50\n[[accepted]]\ncase = "fake.slow"\nreason = "known"')
    settings = load_settings({}, stored=Settings())
    assert settings.threshold_percent == 3
    world.before_reply = lambda: pytest.fail("everything was stored")
    assert not tripped(world.run(resume=True, accepted=settings.accepted), ["slower"])


@pytest.mark.parametrize(
    ("text", "words"),
    [("[tool.torchmatrix]\nthreads = 1\n[thresholds]\na = 5", "stands outside"), ("a = " + "[" * 5000, "too deeply")],
)
def test_a_configuration_that_would_be_misread_is_refused(world, text, words):
    (world.folder / "torchmatrix.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_settings({})


def test_paths_of_columns_are_relative_to_the_file(world):
    (world.folder / "conf/venv").mkdir(parents=True)
    (file := world.folder / "conf/torchmatrix.toml").write_text('good = "venv"\n[columns.mine]\ntorch = "venv"')
    settings = load_settings({}, file)
    assert (settings.good, settings.sources.named["mine"].torch) == ("conf/venv", "conf/venv")


@pytest.mark.parametrize("word", ["baseline", "comparisons", "fake.slow"])
def test_a_variable_that_looks_secret_rewrites_none_of_our_words(world, monkeypatch, word):
    monkeypatch.setenv("CACHE_KEY", word)
    world.ids = list("abc")
    assert verdicts(world.run())["slow", "b"] == "slower"


def test_a_damaged_line_costs_that_line(world):
    before = world.run()
    samples, results = world.folder / "run/samples.jsonl", world.folder / "run/results.json"
    lines = samples.read_text().splitlines(keepends=True)
    samples.write_text("".join([lines[0][:30] + "\n", *lines[1:]]))
    results.write_text(results.read_text()[:500])
    after = load_findings(samples.parent).results
    assert verdicts(after) == verdicts(before)
    assert [warning.partition(";")[0].partition(",")[0] for warning in after.warnings] == [
        "samples.jsonl is damaged at line 1",
        "results.json is damaged",
    ]


def test_results_without_samples_are_not_overwritten(world):
    before = world.run()
    (world.folder / "run/samples.jsonl").unlink()
    with pytest.raises(InputError, match=r"no samples\.jsonl"):
        world.run(resume=True)
    assert load_findings(world.folder / "run").results == before


def test_a_file_of_the_same_name_elsewhere_is_not_resumed(world):
    world.run()
    (world.folder / "other").mkdir()
    (world.folder / "other/fake.py").write_text((world.folder / "fake.py").read_text())
    with pytest.raises(InputError, match="now are in other"):
        world.run(resume=True, targets=("other/fake.py",))


def test_an_unexpected_exception_is_not_the_gates_status(world, monkeypatch):
    monkeypatch.setattr("torchmatrix.jobs.listing.list_targets", lambda _: 1 / 0)
    done = CliRunner().invoke(torchmatrix, ["list"])
    line, _, log = done.output.strip().partition(". Log: ")
    assert (done.exit_code, line) == (3, "Error: unexpected ZeroDivisionError: division by zero")
    with open(log) as file:
        assert "Traceback" in file.read()


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("s.py", b">>> import torch\n", "interactive prompt"),
        ("s.py", b"```python\nimport torch\n```", "code fence"),
        ("s.py", b"import torch\n%timeit torch.ones(3)", "IPython magic"),
        ("s.py", "import torch".encode("utf-16"), "UTF-16"),
        ("s.py", b"x = " + b"1+" * 100_000 + b"1", "too long"),
        ("s.py", b"import torch\nX = torch.ones(3)\ndef work():\n    X + X", "calls none"),
        ("s.IPYNB", b"[" * 100_000, "nested too deeply"),
        ("s.ipynb", "{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_run_is_refused_with_its_cause(world, name, data, words):
    (world.folder / name).write_bytes(data)
    with pytest.raises(InputError, match=words):
        Targets(Settings(targets=(name,)))


def test_a_script_that_resembles_a_case_file_is_a_script(world):
    (world.folder / "s.py").write_text("def hook():\n    return lambda: 1\ndef train(): ...\nresult = train()")
    assert [case.kind for case in Targets(Settings(targets=("s.py",))).known_cases] == ["script"]


def test_requirements_with_options(world):
    text = "--require-hashes\n--only-binary :all:\neinops==0.8.0 \\\n  --hash=sha256:ab\ntqdm --no-binary tqdm\n"
    (world.folder / "r.txt").write_text(text)
    assert read_requirements(world.folder / "r.txt") == ["einops==0.8.0", "tqdm"]

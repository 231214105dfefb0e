"""The whole pipeline on a fake worker with planted timings."""

import itertools

import pytest

import torchmatrix
from fakes.world import World, tripped, verdicts
from torchmatrix.config.settings import Accepted
from torchmatrix.errors import InputError
from torchmatrix.loading import load_findings
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.store.folder import RunFolder


def by_column(**seconds):
    return lambda column: seconds.get(column, 1e-4)


def fails_in(broken):
    def cost(column):
        if column == broken:
            raise CellEnded("failed", "ValueError: no", {"traceback": "the traceback"})
        return 1e-4

    return cost


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, ["a", "b"], flat=by_column(), slow=by_column(b=1.1e-4), fast=by_column(b=0.5e-4))


def test_verdicts_ratios_and_early_stopping(world):
    results = world.run()
    assert verdicts(results) == {("flat", "b"): "same", ("slow", "b"): "slower", ("fast", "b"): "faster"}
    totals = {c.case: c for c in results.comparisons if c.part == "total"}
    assert totals["fake.slow"].ratio == pytest.approx(1.1, rel=0.01)
    assert totals["fake.fast"].rounds == 4


def test_a_confirmation_shares_no_parents_with_what_it_confirms(tmp_path):
    World(tmp_path, ["a", "b"], slow=by_column(b=1.05e-4)).run()
    parents = [r.parents for r in RunFolder(tmp_path / "run").run_log().rounds["main", "fake.slow"]]
    assert len(set(parents[:6])) >= 3
    assert not set(parents[:6]) & set(parents[6:])


def test_the_reported_cliff_of_symptom_1(tmp_path):
    steps_ms = {"1.13.0": [438, 33, 29, 30, 30], "2.4.0": [74, 44, 122, 383, 377]}
    results = World(tmp_path, list(steps_ms), 0.05, loop=lambda c: [ms / 1000 for ms in steps_ms[c]]).run()
    old, new = results.cells
    assert old.cliff is None
    assert (new.cliff.step, round(new.cliff.ratio)) in ((3, 8), (3, 9))
    assert {c.part: c.verdict for c in results.comparisons} == {"total": "slower", "first": "faster", "later": "slower"}


def test_a_cliff_is_not_denied_on_too_few_rounds(tmp_path):
    world = World(tmp_path, ["a", "b"], loop=by_column(a=[1e-3] * 6, b=[1e-3] * 3 + [5e-3] * 3))
    world.end_the_budget_after(rounds=2)
    assert [(cell.cliff, cell.cliff_unknown) for cell in world.run().cells] == [(None, True)] * 2
    assert "Too few rounds were measured to look for a cliff" in (tmp_path / "run/report.html").read_text()
    world.before_reply = lambda: None
    assert [(bool(c.cliff), c.cliff_unknown) for c in world.run(resume=True).cells] == [(False, False), (True, False)]


def test_the_budgets_warning_goes_once_the_run_is_finished(world):
    world.end_the_budget_after(rounds=1)
    assert ["budget" in warning for warning in world.run().warnings] == [True]
    world.before_reply = lambda: None
    assert world.run(resume=True).warnings == ()


def test_neighbours_are_judged_too(tmp_path):
    results = World(tmp_path, list("abcd"), hump=by_column(b=2e-4, c=2e-4)).run()
    found = {(c.base, c.column): c.verdict for c in results.comparisons if c.part == "total"}
    assert found == {
        ("a", "b"): "slower",
        ("a", "c"): "slower",
        ("b", "c"): "same",
        ("a", "d"): "same",
        ("c", "d"): "faster",
    }


def test_a_failure_costs_its_own_cell_and_the_next_column_stands_in(tmp_path):
    results = World(tmp_path, list("abc"), old=fails_in("a"), new=fails_in("c")).run()
    failed = [cell for cell in results.cells if cell.status != "ok"]
    assert [(cell.case, cell.column) for cell in failed] == [("fake.old", "a"), ("fake.new", "c")]
    assert (failed[0].traceback, failed[0].log) == ("the traceback", "logs/a/fake.old.log")
    assert verdicts(results) == {("old", "c"): "same", ("new", "b"): "same"}


@pytest.mark.parametrize("fault", ["unbuildable", "unimportable"])
@pytest.mark.parametrize("broken", ["a", "b"])
def test_a_broken_column_costs_only_itself(tmp_path, fault, broken):
    world = World(tmp_path, list("abc"), slow=by_column(c=2e-4))
    setattr(world, fault, {broken})
    results = world.run()
    assert [column.id for column in results.columns if column.status == "failed"] == [broken]
    assert verdicts(results) == {("slow", "c"): "slower"}


@pytest.mark.parametrize("room", [2, 3, 4])
def test_columns_that_do_not_fit_go_in_groups_against_the_baseline(tmp_path, room):
    world = World(tmp_path, list("abcdefg"), slow=by_column(e=2e-4))
    world.room = room
    results = world.run()
    assert verdicts(results) == {("slow", column): "slower" if column == "e" else "same" for column in "bcdefg"}
    assert world.most_in_use == room


@pytest.mark.parametrize("gpu_room", [1, 2])
def test_columns_that_do_not_fit_in_memory_are_measured_fewer_at_a_time(tmp_path, gpu_room):
    world = World(tmp_path, list("abcd"), big=by_column(c=2e-4))
    world.gpu_room = gpu_room
    results = world.run()
    assert verdicts(results) == {("big", "b"): "same", ("big", "c"): "slower", ("big", "d"): "same"}
    assert "at a time" in results.warnings[0]


def test_changed_results_and_memory(world):
    world.output = lambda case, column: case == "flat" and column == "b"
    world.host_bytes = lambda case, column: 10**8 * (2 if (case, column) == ("fast", "b") else 1)
    results = world.run()
    assert {c.case for c in results.comparisons if c.output == "different"} == {"fake.flat"}
    assert [(m.case, m.verdict) for m in results.memory if m.verdict != "same"] == [("fake.fast", "more")]


def test_an_output_that_differs_in_every_process_is_unchecked(world):
    counter = itertools.count()
    world.output = lambda case, column: next(counter)
    assert {c.output for c in world.run().comparisons} == {"unchecked"}


def test_thresholds_per_case_and_accepted_regressions(world):
    assert len(tripped(world.run(out="plain"), ["slower"])) == 1
    assert verdicts(world.run(out="wide", thresholds_percent={"*.slow": 20}))["slow", "b"] == "same"
    assert not tripped(world.run(out="known", accepted=(Accepted(case="fake.slow", reason="known"),)), ["slower"])
    limited = (Accepted(case="fake.slow", reason="known", up_to=1.05),)
    assert tripped(world.run(out="worse", accepted=limited), ["slower"])


@pytest.mark.parametrize("replies", [1, 40, 200, 400])
def test_an_interrupted_run_reports_and_resumes(world, replies):
    left = itertools.count(replies, -1)

    def interrupt():
        if next(left) == 0:
            raise KeyboardInterrupt

    world.before_reply = interrupt
    with pytest.raises(KeyboardInterrupt):
        world.run()
    before = RunFolder(world.folder / "run").records()
    assert not load_findings(world.folder / "run").results.complete
    results = world.run(resume=True)
    assert RunFolder(world.folder / "run").records()[: len(before)] == before
    assert verdicts(results) == {("flat", "b"): "same", ("slow", "b"): "slower", ("fast", "b"): "faster"}
    assert len(RunFolder(world.folder / "run").run_log().rounds["main", "fake.fast"]) == 4


def test_a_run_folder_is_never_overwritten_nor_resumed_on_other_terms(world, monkeypatch):
    world.run()
    with pytest.raises(InputError, match="never overwritten"):
        world.run()
    with pytest.raises(InputError, match=r"cases changed; fake\.fast"):
        world.run(resume=True, select=("flat", "slow"))
    assert (world.folder / "run/results.json").exists()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="host changed"):
        patch.setattr("platform.node", lambda: "elsewhere")
        world.run(resume=True)
    world.ids = ["a", "c"]
    with pytest.raises(InputError, match="columns changed from a, b to a, c"):
        world.run(resume=True)
    world.ids = ["a", "b"]
    (world.folder / "fake.py").write_text((world.folder / "fake.py").read_text() + "\n# edited")
    with pytest.raises(InputError, match=r"fake\.py was edited"):
        world.run(resume=True)


def test_load_gives_typed_results_and_tidy_frames(world):
    results = world.run()
    run = torchmatrix.load(world.folder / "run")
    assert run.results == results
    assert list(run.comparisons.query("part == 'total'").verdict) == ["same", "slower", "faster"]
    medians = run.samples.query("part == 'total' and case == 'fake.fast'").groupby("column").seconds.median()
    assert medians["b"] / medians["a"] == pytest.approx(0.5, rel=0.02)
    assert len(run.cells) == 6
    assert "fake.slow" in run._repr_html_()


def test_a_run_that_stored_its_checks_but_no_timing_resumes(world):
    world.end_the_budget_after(rounds=1)
    world.run()
    samples = world.folder / "run/samples.jsonl"
    kept = [line for line in samples.read_text().splitlines(keepends=True) if not line.startswith('{"type":"timing"')]
    samples.write_text("".join(kept))
    world.before_reply = lambda: None
    assert verdicts(world.run(resume=True))["fast", "b"] == "faster"

import itertools
import re

import pytest

from fakes import world as fake
from fakes.world import World
from torchmatrix.errors import InputError
from torchmatrix.jobs.bisect import job
from torchmatrix.jobs.explain.job import explain
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.portable.names import MISSING

RELEASES = [f"2.{minor}.0" for minor in range(12)]


def since(release, after, before=1e-4):
    return lambda column: after if RELEASES.index(column) >= RELEASES.index(release) else before


def steps(bisection):
    return [(step.good, step.bad) for step in bisection.steps]


def test_a_step_is_named_with_its_ratio_and_share(tmp_path):
    found = World(tmp_path, RELEASES, work=since("2.10.0", 2e-4)).bisect()
    assert (found.outcome, steps(found)) == ("found", [("2.9.0", "2.10.0")])
    assert found.steps[0].ratio == pytest.approx(2, rel=0.02)
    assert found.steps[0].share == pytest.approx(1, abs=0.05)
    assert list(found.probed) == sorted(found.probed, key=RELEASES.index)
    assert len(found.probed) <= 6
    assert re.search(r"2\.10\.0 made \S+ (2\.0|1\.9)\dx slower", (tmp_path / "run/report.html").read_text())


def test_only_the_cases_that_changed_are_searched(tmp_path):
    found = World(tmp_path, RELEASES, flat=since("2.0.0", 1e-4), work=since("2.3.0", 2e-4)).bisect()
    assert [(case.case, case.outcome, len(case.probes)) for case in found.cases] == [
        ("fake.work", "found", 5),
        ("fake.flat", "no-change", 2),
    ]


def test_a_faster_end_says_so_and_can_be_bisected_as_a_speedup(tmp_path):
    world = World(tmp_path, RELEASES, work=since("2.4.0", 0.25e-4))
    found = world.bisect()
    assert found.outcome == "no-change"
    assert "is faster than" in found.cases[0].answer and "2.0.0..2.11.0" in found.cases[0].answer
    found = world.bisect(out="up", sought="speedup")
    assert steps(found) == [("2.3.0", "2.4.0")]
    assert found.steps[0].low < 0.26 and found.steps[0].high > 0.24


def test_broken_releases_widen_the_answer(tmp_path):
    world = World(tmp_path, RELEASES, work=since("2.5.0", 2e-4))
    world.unbuildable = {"2.5.0", "2.8.0"}
    found = world.bisect()
    assert (found.outcome, steps(found), found.steps[0].between) == ("range", [("2.4.0", "2.6.0")], ("2.5.0",))


def test_a_broken_end_is_inconclusive_with_its_cause(tmp_path):
    world = World(tmp_path, RELEASES, work=since("2.5.0", 2e-4))
    world.unbuildable = {"2.0.0"}
    found = world.bisect()
    assert found.outcome == "inconclusive"
    assert "no wheel for 2.0.0" in found.cases[0].answer


def test_a_timeout_is_a_lower_bound(tmp_path):
    def hangs(column):
        if since("2.7.0", True, False)(column):
            raise CellEnded("timeout", "too long")
        return 1e-4

    found = World(tmp_path, RELEASES, work=hangs).bisect(timeout_s=10)
    assert steps(found) == [("2.6.0", "2.7.0")]
    assert (found.steps[0].low, found.steps[0].high) == (pytest.approx(100), None)
    assert "at least" in found.cases[0].answer


def test_results_memory_cliffs_and_parts(tmp_path):
    flat, cliff = [1e-3] * 6, [1e-3] * 3 + [5e-3] * 3
    world = World(tmp_path, RELEASES, work=since("2.8.0", cliff, flat))
    world.output = lambda case, column: since("2.2.0", 1, 0)(column)
    world.host_bytes = lambda case, column: since("2.6.0", 3 * 10**8, 10**8)(column)
    assert steps(world.bisect(out="result", sought="result")) == [("2.1.0", "2.2.0")]
    assert steps(world.bisect(out="memory", sought="memory")) == [("2.5.0", "2.6.0")]
    assert steps(world.bisect(out="cliff", sought="cliff")) == [("2.7.0", "2.8.0")]
    assert steps(world.bisect(out="later", part="later")) == [("2.7.0", "2.8.0")]
    assert world.bisect(out="first", part="first").outcome == "no-change"
    with pytest.raises(InputError, match="no part 'nope'; it has total, first, later"):
        world.bisect(out="nope", part="nope")


def test_a_cliff_is_ruled_out_only_after_the_first_look(tmp_path):
    world = World(tmp_path, RELEASES, work=lambda column: [1e-3] * 6)
    world.end_the_budget_after(rounds=1)
    found = world.bisect(sought="cliff")
    assert (found.outcome, "budget" in found.cases[0].answer) == ("inconclusive", True)
    world.before_reply = lambda: None
    found = world.bisect(sought="cliff", resume=True)
    assert (found.outcome, found.cases[0].answer) == ("no-change", "2.11.0 shows no cliff.")


def test_it_works_with_room_for_two_environments(tmp_path):
    world = World(tmp_path, RELEASES, work=since("2.3.0", 2e-4))
    world.room = 2
    assert steps(world.bisect()) == [("2.2.0", "2.3.0")]
    assert world.most_in_use == 2


def test_it_resumes_without_measuring_again(tmp_path):
    world = World(tmp_path, RELEASES, work=since("2.3.0", 2e-4))
    replies = itertools.count()

    def interrupt():
        if next(replies) == 500:
            raise KeyboardInterrupt

    world.before_reply = interrupt
    with pytest.raises(KeyboardInterrupt):
        world.bisect()
    first = world.bisect(resume=True)
    assert steps(first) == [("2.2.0", "2.3.0")]
    world.before_reply = lambda: pytest.fail("everything was stored")
    assert world.bisect(resume=True) == first


def test_a_later_release_that_fixes_it_is_named(tmp_path):
    world = World(tmp_path, ["1", "2", "4"], work=lambda column: 2e-4 if column in "345" else 1e-4)
    world.line, world.installed = list("12345678"), {"5", "7"}
    found = world.bisect()
    (step,) = found.steps
    assert (step.bad, step.left_out, step.still_in, step.fixed_in) == ("4", ("3",), ("5",), "7")
    assert found.cases[0].answer.startswith("4 made") and "--among left out 3" in found.cases[0].answer
    assert "The last good release to pin is 2." in found.cases[0].answer
    assert world.bisect(out="all", find_fix=True).steps[0].fixed_in == "6"


def test_a_release_whose_clock_could_not_be_patched_is_not_blamed(tmp_path, monkeypatch):
    def set_up(child, *order):
        return real(child, *order) | {
            "gaps": {"time": {"time.perf_counter": MISSING}} if child.column == "2.5.0" else {}
        }

    real = fake._Child.set_up
    monkeypatch.setattr(fake._Child, "set_up", set_up)
    found = World(tmp_path, RELEASES, work=since("2.5.0", 2e-4)).bisect()
    assert (found.outcome, steps(found)) == ("range", [("2.4.0", "2.6.0")])
    assert [each.message for each in found.cases[0].probes if each.message] == ["no verdict without time.perf_counter"]
    pair = World(tmp_path, ["2.4.0", "2.5.0"], work=since("2.5.0", 2e-4))
    assert explain(pair.plan("explain", out="explained")).findings.explanation is None


def test_two_steps_share_the_change_and_the_larger_leads(tmp_path, monkeypatch):
    """The ends are measured apart from the steps, and here show less than those do together."""
    searched = job.search

    def with_closer_ends(*arguments):
        answer = searched(*arguments)
        answer.whole = answer.whole._replace(centre=0.8 * answer.whole.centre)
        return answer

    monkeypatch.setattr(job, "search", with_closer_ends)
    smaller, larger = since("2.3.0", 2.0, 1.0), since("2.8.0", 4e-4)
    found = World(tmp_path, RELEASES, work=lambda column: smaller(column) * larger(column)).bisect()
    assert [step.share for step in found.steps] == pytest.approx([1 / 3, 2 / 3], abs=0.02)
    assert sum(step.share for step in found.steps) == pytest.approx(1)
    assert found.cases[0].headline.startswith("2.8.0 made")

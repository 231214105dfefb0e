"""The sweep on planted timings."""

import csv
import io
import json
import shlex
from xml.etree import ElementTree

import pytest

from fakes.world import World
from torchmatrix.config.settings import Accepted
from torchmatrix.errors import InputError
from torchmatrix.jobs.shards.merging import merge
from torchmatrix.loading import load_findings
from torchmatrix.measure.budget import OutOfBudget
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.records import Swept
from torchmatrix.report.content import commands
from torchmatrix.report.content.summary import summary
from torchmatrix.report.formats import render
from torchmatrix.report.gate import gate
from torchmatrix.store.folder import RunFolder

LINE = ["2.0.0", "2.1.0", "2.2.0", "2.3.0", "2.4.0"]
TWO = LINE[:2]


def flat(count):
    return {f"flat{number}": lambda _: 1e-4 for number in range(count)}


def costs(*times):
    """A case with these times along LINE. Text is an error."""
    return lambda column: 1e-4 * each if not isinstance(each := times[LINE.index(column)], str) else each


def found(findings):
    return {(each.case, each.kind, each.good, each.bad, each.fixed_in) for each in findings.sweep.findings}


def rounds(folder):
    return [each for each in RunFolder(folder).records() if isinstance(each, Swept)]


def test_each_slowdown_has_its_release_its_size_and_its_fix(tmp_path):
    cases = {"fixed": costs(1, 3, 3, 1, 1), "stays": costs(1, 1, 2, 2, 2), "partly": costs(1, 8, 3, 3, 3)}
    world = World(tmp_path, LINE, 0.02, **cases, small=costs(1, 1.1, 1.1, 1.1, 1.1), gain=costs(2, 1, 1, 1, 1))
    findings = world.sweep()
    assert found(findings) == {
        ("fixed", "slower", "2.0.0", "2.1.0", "2.3.0"),
        ("stays", "slower", "2.1.0", "2.2.0", None),
        ("partly", "slower", "2.0.0", "2.1.0", None),
    }
    stored = json.loads((tmp_path / "run/sweep.json").read_text())
    assert stored["screened"] == 5
    assert [each["ratio"] for each in stored["findings"]] == pytest.approx([8, 3, 2], rel=0.06)
    assert all(each["low"] < each["ratio"] < each["high"] for each in stored["findings"])


def test_noise_makes_suspects_but_no_finding_and_nothing_is_called_the_same(tmp_path):
    world = World(tmp_path, TWO, 0.12, **flat(1500))
    findings = world.sweep()
    assert findings.sweep.suspects > 100
    assert (findings.sweep.findings, findings.results.comparisons) == ((), ())
    assert summary(findings).headline.answer.startswith("No operator is confirmed")
    assert world.most_loads <= 200


def test_a_slowdown_that_only_company_causes_is_no_finding(tmp_path, monkeypatch):
    def victim(column):
        return lambda: 3e-4 if column == "2.1.0" and world.in_company else 1e-4

    world = World(tmp_path, TWO, victim=victim, real=costs(1, 2))
    monkeypatch.setattr("torchmatrix.measure.batches.shuffled", lambda turns: list(turns)[::-1])
    assert found(world.sweep()) == {("real", "slower", *TWO, None)}
    assert [each.case for each in rounds(tmp_path / "run") if each.stage == "alone"].count("victim") == 2


def test_a_crash_or_a_hang_costs_one_case_and_what_a_release_lacks_is_passed_over(tmp_path):
    def ends(status, where):
        def case(column):
            if column in where:
                raise CellEnded(status, f"it {status}")
            return 1e-4

        return case

    cases = {"crash": ends("failed", LINE[1:2]), "hang": ends("timeout", LINE[2:]), "old": ends("failed", LINE[:1])}
    cases |= {"new": costs("AttributeError", "AttributeError", 1), "removed": costs(1, 1, "RuntimeError: gone")}
    findings = World(tmp_path, LINE[:3], **cases, **flat(30), slow=costs(1, 1, 2)).sweep()
    assert found(findings) == {
        ("crash", "fails", "2.0.0", "2.1.0", "2.2.0"),
        ("hang", "fails", "2.1.0", "2.2.0", None),
        ("removed", "fails", "2.1.0", "2.2.0", None),
        ("slow", "slower", "2.1.0", "2.2.0", None),
    }
    assert [(each.case, each.column) for each in findings.sweep.troubles] == [("old", "2.0.0")]
    assert (findings.sweep.screened, findings.sweep.lacking, findings.sweep.unreached) == (34, 2, 0)


def test_an_older_release_in_a_later_column_only_lacks_things(tmp_path):
    assert found(World(tmp_path, TWO[::-1], new=costs("AttributeError", 1), **flat(1)).sweep()) == set()


def test_a_changed_result_must_repeat(tmp_path):
    world = World(tmp_path, LINE[:3], **flat(2))
    world.output = lambda case, column: column == "2.1.0" if case == "flat0" else world.draw.random()
    assert {each for each in found(world.sweep()) if each[3] == "2.1.0"} == {("flat0", "result", *TWO, "2.2.0")}


def test_an_output_of_another_shape_is_a_changed_result_and_no_slowdown(tmp_path):
    world = World(tmp_path, TWO, grew=costs(1, 4))
    world.shape = lambda case, column: [4 ** TWO.index(column)]
    assert found(world.sweep()) == {("grew", "result", *TWO, None)}


def test_columns_that_do_not_fit_together_go_in_groups_and_a_broken_one_is_bridged(tmp_path):
    world = World(tmp_path, LINE, slow=costs(1, 2, 2, 2, 1), late=costs(1, 1, 3, 3, 3))
    world.room, world.unbuildable = 2, {"2.2.0"}
    assert found(world.sweep()) == {("slow", "slower", *TWO, "2.4.0"), ("late", "slower", "2.1.0", "2.3.0", None)}
    assert world.most_in_use == 2


def test_a_gpu_that_takes_one_context_has_the_columns_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("torchmatrix.measure.pool.takes_one_context", lambda _: True)
    world = World(tmp_path, TWO, slow=costs(1, 2), **flat(3))
    world.gpu_room = 1
    assert found(world.sweep()) == {("slow", "slower", *TWO, None)}


@pytest.mark.parametrize("after", [10, 45])
def test_a_sweep_that_was_cut_short_says_so_and_resumes_without_screening_twice(tmp_path, after):
    def stop():
        if len(rounds(tmp_path / "run")) >= after:
            raise OutOfBudget

    world = World(tmp_path, TWO, slow=costs(1, 2), **flat(40))
    world.before_reply = lambda: world.most_loads and stop()
    cut = world.sweep()
    assert cut.sweep.findings == ()
    assert gate(cut, ["slower"]).doubts
    assert gate(cut, ["undecided"]).offences
    world.before_reply = lambda: None
    assert found(world.sweep(resume=True)) == {("slow", "slower", *TWO, None)}
    assert sum(each.stage == "screen" for each in rounds(tmp_path / "run")) == 41


def test_merged_shards_have_the_findings_of_all(tmp_path):
    world = World(tmp_path, TWO, a=costs(1, 2), b=costs(1, 3), **flat(5))
    shards = [world.sweep(f"shard{number}", shard=(number, 2)) for number in (1, 2)]
    whole = merge([tmp_path / "shard1", tmp_path / "shard2"], str(tmp_path / "whole"), partial=False).findings
    assert [len(found(each)) for each in shards] == [1, 1]
    assert (found(whole), whole.sweep.screened) == (found(shards[0]) | found(shards[1]), 7)


def test_the_gate_and_every_format_have_the_findings(tmp_path):
    cases = {"op[a]": costs(1, 2), "op[b]": costs(1, 4), "gone": costs(1, "<b>Error")}
    findings = World(tmp_path, TWO, **cases).sweep(accepted=(Accepted(case="op[a]", reason="known"),), threads=1)
    assert [len(gate(findings, [rule]).offences) for rule in ("slower", "different", "changed")] == [1, 1, 2]
    assert [(row[0], row[1], row[-1]) for row in summary(findings).blocks[0].rows] == [("op", "2.1.0", "b and 1 more")]
    assert [row["case"] for row in csv.DictReader(io.StringIO(render("csv", [findings])))] == ["op[b]", "op[a]", "gone"]
    assert json.loads(render("json", [findings])) == json.loads((tmp_path / "run/sweep.json").read_text())
    assert ElementTree.fromstring(render("junit", [findings])).get("failures") == "2"
    assert all("&lt;b&gt;Error" in render(format, [findings]) for format in ("md", "html"))
    command = commands.reproduce(findings.sweep.findings[0], findings.sweep, findings.results)
    assert shlex.split(command)[1:] == [
        "run",
        "--torch",
        "2.0.0,2.1.0",
        "--device",
        "cpu",
        "--threads",
        "1",
        "-c",
        "op[b]",
    ]
    with pytest.raises(InputError, match="no history"):
        render("html", [findings, findings])
    (tmp_path / "run/sweep.json").write_text("{")
    assert load_findings(tmp_path / "run").sweep == findings.sweep

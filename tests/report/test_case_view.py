import re
import shlex

import pytest
from msgspec.structs import replace

from report import invented
from report.invented import compared, run_of
from torchmatrix.analysis.index import Index
from torchmatrix.model.answers import Curves
from torchmatrix.model.results import CaseInfo, Cell
from torchmatrix.report.formats import render
from torchmatrix.report.html.case_view import case_view
from torchmatrix.report.html.charts import probes_chart
from torchmatrix.report.html.curves import answer_charts


def view(findings, case):
    return case_view(Index(findings.results), case)


def test_commands_survive_a_shell():
    name = "a[text='x y'; $(z)]"
    fields = {"cases": (CaseInfo(id=name, target="my cases.py"),), "options": ("--args", "-n 3")}
    commands = view(run_of(compared(name, "slower", 2.0), specs=("1.13.0", "2.4.0"), **fields), name).commands
    assert [shlex.split(command) for command in commands.values()] == [
        ["torchmatrix", "run", "my cases.py", "-k", name, "--torch", "1.13.0,2.4.0", "--args", "-n 3"],
        ["torchmatrix", "bisect", "my cases.py", "-k", name, "--good", "1.13.0", "--bad", "2.4.0", "--args", "-n 3"],
    ]


def test_a_hidden_home_still_expands():
    findings = run_of(compared("a", "same", 1.0), cases=(CaseInfo(id="a", target="~/my cases.py"),))
    assert " ~/'my cases.py' " in view(findings, "a").commands["Run it again"]


@pytest.mark.parametrize("fields", [{"torch": "1.13.0", "spec": "1.13.0"}, {"spec": "current"}])
def test_bisecting_is_offered_only_between_different_releases(fields):
    columns = (invented.column("1.13.0"), replace(invented.column("2.4.0"), **fields))
    assert list(view(run_of(compared("a", "slower", 2.0), columns=columns), "a").commands) == ["Run it again"]


def test_the_chart_follows_the_paired_ratio_and_not_the_raw_time():
    def chart(raw_s):
        times = {"1.13.0": 0.001, "2.4.0": raw_s}
        cells = tuple(Cell(case="a", column=name, status="ok", seconds=seconds) for name, seconds in times.items())
        return view(run_of(compared("a", "slower", 2.0, round_ratios=(1.9, 2.0, 2.1)), cells=cells), "a").charts[0]

    assert chart(0.002) == chart(0.5)
    paths = dict(chart(0.5).paths)
    (tick,) = (each for each in chart(0.5).y_ticks if each.text == "2 ms")
    assert paths["dot slower"] == f"m750 {round(2 * tick.percent)}h0"
    assert paths["rounds"].count("h0") == 3
    assert "bar slower" in paths


def test_a_column_that_stands_in_for_the_baseline_is_named():
    cells = (
        Cell(case="a", column="1.13.0", status="skipped"),
        *(Cell(case="a", column=name, status="ok", seconds=0.001) for name in ("2.0.1", "2.4.0")),
    )
    columns = tuple(map(invented.column, ("1.13.0", "2.0.1", "2.4.0")))
    comparisons = (compared("a", "slower", 2.0, base="2.0.1", against="both"), compared("b", "same", 1.0))
    findings = run_of(*comparisons, cells=cells, columns=columns)
    assert dict(view(findings, "a").charts[0].paths)["dot base"].startswith("m500 ")
    assert "--good 2.0.1" in view(findings, "a").commands["Find the release"]
    document = render("md", [findings])
    assert "a: compared against 2.0.1" in document
    assert "than in 1.13.0" not in document


def test_a_cliff_and_a_filling_queue_are_marked_and_named():
    steps, queue = (view(invented.troubled(), case).charts[-1] for case in ("shapes", "mlp"))
    assert [text for _, text in steps.legend] == ["1.13.0", "2.4.0: cliff at step 4, 8.7x"]
    assert dict(steps.paths)["mark c1"].startswith("M700 ")
    assert [text for _, text in queue.legend] == ["synchronized", "unsynchronized: the queue fills at step 34"]
    assert "artefact" in queue.caption


def test_a_long_curve_is_thinned_but_keeps_its_spike():
    steps_s = tuple(1.0 if step == 12_345 else 0.001 for step in range(50_000))
    (chart,) = view(run_of(cells=(Cell(case="a", column="2.4.0", status="ok", steps_s=steps_s),)), "a").charts
    heights = re.findall(r"\d+", dict(chart.paths)["curve c0"])[1::2]
    assert len(heights) < 2000
    assert len(set(heights)) == 2


def test_probes_lie_in_the_order_of_versions():
    bisection = invented.bisected().bisection
    chart = probes_chart(bisection, bisection.cases[0])
    assert chart.slots[-2:] == ["2.9.1", "2.10.0"]
    assert [flag.text for flag in chart.flags] == ["2.2.0"]


def test_the_size_is_on_course_for_200_cases_in_5_mb():
    small, large = (len(render("html", [invented.run(31, cases)]).encode()) for cases in (10, 30))
    assert small + (large - small) / 20 * 190 < 5e6


def test_the_curves_behind_an_answer_are_drawn_in_their_unit():
    series = {"1.13.0": (2.0**30, 2.0**31, 2.0**32), "2.4.0": (2.0**30, 2.0**32, 2.0**33)}
    (chart,) = answer_charts([Curves(case="a", question="memory", title="Peak", unit="bytes", series=series, last=300)])
    assert [tick.text for tick in chart.y_ticks] == ["1 GiB", "2 GiB", "5 GiB"]
    assert ([text for _, text in chart.legend], chart.x_ticks[-1].text) == (["1.13.0", "2.4.0"], "300")
